"""A worker's or learner's connection to its run: finding it, staying in touch, and rejoining."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from asyncrl import timeouts
from asyncrl.distributed.cluster import LEARNER, PS, Cluster, Task
from asyncrl.distributed.messages import Assignment, Lease, Notice
from asyncrl.distributed.ps_client import ParameterStore, open_store
from asyncrl.distributed.ps_ops import StoreSpec
from asyncrl.distributed.rendezvous import Rendezvous
from asyncrl.distributed.rpc import Unreachable
from asyncrl.errors import InputError, RunError
from asyncrl.learning.budget import Budget
from asyncrl.processes.deadlines import Waiting
from asyncrl.processes.heartbeat import CALLING, Heartbeat, Limit

Result = TypeVar("Result")


@dataclass(frozen=True)
class TaskContext:
    """What the tasks of one command know before they have found the master."""

    cluster: Cluster
    wait_timeout: float | None = None
    resources: dict[str, Any] = field(default_factory=dict)
    """These two come from this command's own flags, and override the master's."""
    expected: dict[str, str] = field(default_factory=dict)
    """The `env` and `algo` that this command's flags name."""
    say: Callable[[str], None] = lambda text: None
    beside_master: bool = False
    """If so, the master's command ends the tasks, and an ended lease is from an earlier run."""


class RunOver(BaseException):
    """It is no `Exception`, so that nothing between an environment and its worker catches it."""

    def __init__(self, error: str | None) -> None:
        self.error = error


class Reassigned(Exception):
    """The run goes on with other settings."""


class RunConnection:
    def __init__(self, context: TaskContext, task: Task, heartbeat: Heartbeat) -> None:
        self.context, self.task, self.heartbeat = context, task, heartbeat
        self._cluster = cluster = context.cluster
        guard = self.guard(timeouts.RPC)
        self._servers = [Rendezvous(cluster, ps, guard) for ps in cluster.tasks("ps")]
        self._lease: Lease | None = None
        self._over: RunOver | None = None
        self._store: ParameterStore | None = None
        self._wait_timeout = context.wait_timeout or timeouts.WAIT

    def find_run(self) -> tuple[Assignment, int]:
        """Wait for the master. Returns its assignment, and the run's step count."""
        step = self._retry(self._read_lease).step
        self._assignment = self._retry(self._servers[0].assignment)
        threading.Thread(target=self._send_heartbeats, daemon=True).start()
        return self._assignment, step

    def train(self, spec: StoreSpec, train: Callable[[ParameterStore, Budget], None]) -> None:
        """Train whenever the run allows it, until `RunOver` or `Reassigned`."""
        budget, quiet = Budget(self._assignment.settings), timeouts.QUIET_WAIT
        while True:
            store = self._retry(partial(self._join, spec, budget), quiet)
            self.context.say(f"Training {budget.settings.env.name} as {self.task}.")
            try:
                train(store, budget)
            except Unreachable:
                self._drop_store()
                time.sleep(timeouts.POLL)
            quiet = timeouts.QUIET_WAIT if self._store else 1.0

    def stand_by(self) -> None:
        """Wait as a learner that this run does not need, until `RunOver` or `Reassigned`."""
        self.context.say(f"This run does not need {self.task}, which waits for the run to end.")

        def await_renewal(last: Lease | None) -> None:
            if self._read_lease() == last:
                raise Unreachable("it has gone silent", self._cluster.describe_master())
            if self._servers[0].assignment().settings.central:
                raise Reassigned

        while True:
            time.sleep(timeouts.REMOTE_HEARTBEAT)
            self._retry(partial(await_renewal, self._lease), timeouts.QUIET_WAIT)

    def guard(self, seconds: float) -> Limit:
        """For calls with this deadline, which TensorFlow's own timeout may fail to end."""
        return self.heartbeat.limit(CALLING, seconds + timeouts.RPC)

    def on_progress(self) -> None:
        self.heartbeat.beat()
        if self._over is not None:
            raise self._over

    def notify(self, kind: Any, text: str = "") -> None:
        """Send the master a notice, if it can be reached. A fatal one is worth waiting for."""
        send = partial(self._servers[0].send, Notice(str(self.task), kind, text))
        with suppress(Unreachable, InputError, RunError, RunOver):
            self._retry(send) if kind == "fatal" else send()

    def _retry(self, attempt: Callable[[], Result], quiet_seconds: float = 1.0) -> Result:
        waiting = Waiting(self.context.say, quiet_seconds)
        while True:
            self.on_progress()
            try:
                return attempt()
            except Unreachable as error:
                waiting.pause(error.whom, error.why, self._wait_timeout)

    def _read_lease(self) -> Lease:
        first, *others = self._servers
        if (lease := first.lease()) is not None:
            self._wait_timeout = self.context.wait_timeout or lease.wait_timeout
            if lease.ended and self.context.beside_master:
                raise Unreachable("it is leaving a run that ended", first.name)
            if lease.ended:
                raise RunOver(lease.error)
        for server in others if self._store is None else []:
            server.probe()
        if lease is None or lease.generation is None:
            raise Unreachable("it has not set up the run", self._cluster.describe_master())
        if self._lease is not None and lease.run_id != self._lease.run_id:
            raise InputError(f"{first.name} now belongs to another run than this task does.")
        self._lease = lease
        return lease

    def _join(self, spec: StoreSpec, budget: Budget) -> ParameterStore:
        cluster, generation = self._cluster, str(self._read_lease().generation)
        if self._store is None or self._store.generation != generation:
            self._drop_store()
            if self._servers[0].assignment().settings != budget.settings:
                raise Reassigned
            self._store = open_store(
                cluster, self.task, generation, spec, self.guard(spec.call_seconds)
            )
        try:
            status = self._store.count(0, 0) if self._store.is_ready() else None
        except Unreachable:
            self._drop_store()
            for server in self._servers:  # If one of them is down, this names it.
                server.probe()
            raise
        if status is None:
            raise Unreachable("it has not restored the weights", cluster.describe_master())
        if budget.settings.central and self.task != LEARNER:
            Rendezvous(cluster, LEARNER).probe()
        if budget.pauses_workers(status):
            is_alive = status.master_age < timeouts.REMOTE_HEARTBEAT
            why = "it is ending the run" if is_alive else "it has gone silent"
            raise Unreachable(why, cluster.describe_master())
        return self._store

    def _drop_store(self) -> None:
        if self._store is not None:
            self._store.abandon()
            self._store = None

    def _send_heartbeats(self) -> None:
        """However long a rollout takes, show that this task is alive, and hear of the run's end."""
        server, beats = Rendezvous(self._cluster, PS), self.heartbeat.beats
        while self._over is None:
            time.sleep(timeouts.REMOTE_HEARTBEAT)
            with suppress(Unreachable, InputError):
                if (lease := server.lease()) is not None and lease.ended:
                    self._over = RunOver(lease.error)
                elif self._store is not None and beats != (beats := self.heartbeat.beats):
                    server.send(Notice(str(self.task), "alive"))
