"""The intervals and deadlines by which a run's processes watch each other, in seconds.

Those that users can change are settings: `hang_timeout`, `stall_timeout` and `wait_timeout`.
"""

POLL = 0.1
"""The pause of a loop that waits for a process or a condition."""
MASTER_TICK = 0.2
"""How often the master reads the reports and decides what to do."""
REPORT = 0.25
"""How often a task reports to the master, and sends its supervisor a heartbeat."""
BETWEEN_CALLS = 0.04
"""Central actors and learners call the parameter server no more often. A call is costly."""
LEASE_RENEWAL = 1.0
"""How often the master renews its lease on each parameter server."""
REMOTE_HEARTBEAT = 2.0
"""How often a task signals the master that it is alive, and a launcher signals an SSH host."""

RPC = 8.0
"""The deadline of a small call. TensorFlow misses some waits, so a watchdog allows twice this."""
TRANSFER = 15.0
"""The deadline of a call that carries weights, before the time for their size is added."""
LONG_TRANSFER = 60.0
"""The deadline of a call that carries part of a saved replay."""
FROZEN = 20.0
"""A supervisor restarts a process that has sent no heartbeat from asyncrl's code for this long."""
HANG = 20.0
"""Without a `hang_timeout`, an environment's step or reset may take at least this long."""
FAR_BEYOND = 5
"""It may also take this many times as long as the slowest one so far."""
PATIENT = 180.0
"""Each restart for a hang raises the limit too, but only up to this."""
CLOSE = 30.0
"""The time that one copy of an environment has to close."""
LIVENESS_MARGIN = 5.0
"""The master gives a task's supervisor this long to notice a hang first, since it knows more."""
LAUNCHER_SILENCE = 30.0
"""An SSH host ends its workers when it has not heard from the launcher for this long."""
WAIT = 600.0
"""The default of `wait_timeout`."""

BACK_OFF = (0.5, 1.0, 2.0, 4.0, 8.0)
"""The pause before each consecutive restart of a task. After the last one it is given up."""
HEALTHY = 30.0
"""A task that has worked for this long starts again from the first of those pauses."""
LONGEST_RECONNECT = 30.0
"""The longest pause between two attempts to log in to a lost SSH host."""
LOGIN = 45.0
"""The time that an SSH host has to start Python and say its version."""

QUIET_START = 20.0
"""The master does not mention that it waits for its own child processes before this."""
QUIET_WAIT = 5.0
"""A task does not mention a shorter pause in training, such as that of the last save."""
WIND_DOWN = 3.0
"""The time that workers have to finish their rollouts before the last save."""
LAST_BATCH = 30.0
"""The time that a central learner has for its last updates, unless a signal has come."""
LAST_SAVE = 6.0
"""A parameter server outlives SIGTERM by this long, because the master's last save needs it."""
GRACE = 2.0
"""The time that a terminated process has to begin closing its environments."""
SHUTDOWN = 5.0
"""The time that a supervisor or an interrupted command has to end."""
LINGER = 30.0
"""How long the master and `ps:0` keep trying to tell absent tasks that the run has ended."""
