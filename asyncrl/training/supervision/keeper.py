"""The keeper: a process that starts one machine's tasks, and restarts those that die or hang.

It has imported TensorFlow but never uses it, so it can fork at any time, and a restart takes
about a second.
"""

import multiprocessing
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

from asyncrl.backend.process import preload_tensorflow
from asyncrl.config.machine import usable_cores
from asyncrl.distributed.cluster import Task
from asyncrl.errors import InputError
from asyncrl.training.processes import Child, Ending, Turns, end_all, pass_on_suspension
from asyncrl.training.supervision.pulse import Pulse
from asyncrl.training.supervision.site import Event, Fatal, Kind, Site
from asyncrl.training.waiting import Stopwatch

BACK_OFF = (0.5, 1.0, 2.0, 4.0, 8.0)
"""The seconds before each restart in a row. After the last, a task is given up."""
HEALTHY_SECONDS = 30.0
"""A task that has worked for this long starts its row anew."""
_TICK_SECONDS = 0.1
_MOST_EVENTS = 1000
_TURN_PATIENCE = 5.0
_CLOSING_SECONDS = 5.0


class Keeper:
    """The starter's handle on one. The starter must not have used TensorFlow yet."""

    def __init__(self, name: str, tasks: list[Task], keep: Callable[[Connection], None]) -> None:
        """`keep` sends events on its channel, and returns when there is something to read."""
        self.tasks = tasks
        self._is_gone = False
        self._channel, theirs = multiprocessing.Pipe()
        self.child = Child(name, partial(keep, theirs), terminable=False)
        theirs.close()

    @classmethod
    def here(cls, site: Site) -> "Keeper":
        return cls("asyncrl-keeper", site.tasks, partial(_keep, site))

    def poll(self, timeout: float = 0) -> list[Event]:
        events: list[Event] = []
        with suppress(EOFError, OSError):
            while len(events) < _MOST_EVENTS and self._channel.poll(0 if events else timeout):
                events.append(self._channel.recv())
        ending = None if events or self._is_gone else self.child.poll()
        if ending is not None:
            self._is_gone = True
            text = f"the keeper of {', '.join(map(str, self.tasks))} is gone"
            return [Event("abandoned", self.tasks, text, ending.crash or str(ending.error))]
        return events

    def ask_to_close(self) -> None:
        with suppress(OSError):
            self._channel.send(None)

    def close(self, seconds: float = _CLOSING_SECONDS) -> None:
        self.ask_to_close()
        self.child.poll(seconds)
        self.child.kill()
        self._channel.close()


def close_all(keepers: list[Keeper]) -> None:
    deadline = time.monotonic() + _CLOSING_SECONDS
    for keeper in keepers:
        keeper.ask_to_close()
    for keeper in keepers:
        keeper.close(max(0.0, deadline - time.monotonic()))


def _keep(site: Site, channel: Connection) -> None:
    preload_tensorflow(site.convolutions)
    from asyncrl.training.member_task import run_member
    from asyncrl.training.ps_task import run_ps

    # Building a simulator takes a core, so all of them at once would all finish last.
    turns = Turns(usable_cores(), _TURN_PATIENCE)
    lives: dict[str, Any] = {"ps": run_ps}
    member = partial(run_member, turns=turns)
    charges = [Charge(t, partial(lives.get(t.job, member), site, t)) for t in site.tasks]

    def children() -> list[Child]:
        return [charge.child for charge in charges if charge.child]

    pass_on_suspension(children, signal.SIGSTOP)
    try:
        while True:
            for event in filter(None, [charge.tend() for charge in charges]):
                channel.send(event)
            if channel.poll(_TICK_SECONDS):
                return
    finally:
        end_all(children())


class Charge:
    """One task, through all its lives. A life returns the kind of its end, or None for another."""

    def __init__(self, task: Task, life: Callable[[Pulse], Kind | None]) -> None:
        self.child: Child | None = None
        self._task = task
        self._life = life
        self._due: float | None = 0.0
        self._failures = 0

    def tend(self) -> Event | None:
        if self.child is None:
            if self._due is not None and time.monotonic() >= self._due:
                self._start()
            return None
        if self._pulse.is_building:  # Or a slow start would make any crash look like a first.
            self._age.reset()
        if self._age.read() - self._pulse.still_seconds > HEALTHY_SECONDS:
            self._failures = 0
        ending, verb = self.child.poll(), "crashed"
        if ending is None:
            complaint = self._pulse.complaint()
            if complaint is None:
                return None
            ending, verb = Ending(crash=complaint), "hung"
        self.child.kill()
        self.child = self._due = None
        return self._judge(ending, verb)

    def _start(self) -> None:
        self._pulse, self._age = Pulse(), Stopwatch()
        is_ps = self._task.job == "ps"
        name = f"asyncrl-{'ps' if is_ps else self._task.job[0]}{self._task.number}"
        # A scheduler signals every process of a job at once, and the last save needs the `ps`.
        self.child = Child(name, partial(self._life, self._pulse), terminable=not is_ps)

    def _judge(self, ending: Ending, verb: str) -> Event | None:
        task, error = self._task, ending.error
        if error is not None:
            kind: Kind = "refused" if isinstance(error, InputError) else "abandoned"
            return Event("fatal" if isinstance(error, Fatal) else kind, [task], f"{task}: {error}")
        if ending.crash is None:
            if ending.value is not None:
                return Event(ending.value, [task])
            self._due = 0.0
            return None
        self._failures += 1
        if self._failures > len(BACK_OFF):
            text = f"{task} {verb}, and is given up after {len(BACK_OFF)} restarts in a row"
            return Event("abandoned", [task], text, ending.crash)
        delay = BACK_OFF[self._failures - 1]
        self._due = time.monotonic() + delay
        return Event("setback", [task], f"{task} {verb}, and restarts in {delay:g} s", ending.crash)
