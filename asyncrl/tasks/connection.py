"""A worker's or learner's connection to its run: finding it, staying in touch, and rejoining."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from asyncrl import timeouts
from asyncrl.distributed.archive import RemoteArchive
from asyncrl.distributed.cluster import LEARNER, PS, Cluster, Task
from asyncrl.distributed.messages import Assignment, Command, Lease, Notice
from asyncrl.distributed.ps_client import ParameterStore, open_store
from asyncrl.distributed.ps_ops import StoreSpec
from asyncrl.distributed.rendezvous import Rendezvous
from asyncrl.distributed.rpc import Unreachable
from asyncrl.errors import InputError, RunError
from asyncrl.processes.deadlines import Waiting
from asyncrl.processes.heartbeat import BUILDING, CALLING, RESETTING, STEPPING, Heartbeat, Limit
from asyncrl.tasks.steering import SteeredBudget

Result = TypeVar("Result")

_AWAITED = {
    BUILDING: "the environment to start",
    RESETTING: "the environment's first reset",
    STEPPING: "the environment's step or reset",
}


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
        self.work: Callable[[], tuple[int, int]] = lambda: (0, 0)
        """Gives the steps that a worker has reported, and those that it has taken since."""

    def find_run(self) -> tuple[Assignment, int]:
        """Wait for the master. Returns its assignment, and the run's step count."""
        self._first_lease = lease = self._retry(self._read_lease)
        self._assignment = self._retry(self._servers[0].assignment)
        threading.Thread(target=self._send_heartbeats, daemon=True).start()
        return self._assignment, lease.step

    def commands(self, start: int) -> list[Command]:
        return self._retry(partial(self._servers[0].commands, start))

    def open_archive(self) -> RemoteArchive:
        guard = self.guard(timeouts.LONG_TRANSFER)
        return RemoteArchive(self._cluster, self._first_lease.run_id, guard)

    def train(self, spec: StoreSpec, budget: SteeredBudget, train: Callable[..., None]) -> None:
        """Train whenever the run allows it, until `RunOver` or `Reassigned`."""
        quiet = timeouts.QUIET_WAIT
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

    def _join(self, spec: StoreSpec, budget: SteeredBudget) -> ParameterStore:
        lease = self._read_lease()
        cluster, generation = self._cluster, str(lease.generation)
        if self._store is None or self._store.generation != generation:
            self._drop_store()
            # The commands of an earlier master no longer hold, and cannot be taken back.
            is_outdated = budget.followed and lease.master_id != self._first_lease.master_id
            if is_outdated or self._servers[0].assignment().settings != self._assignment.settings:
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
        server, heartbeat = Rendezvous(self._cluster, PS), self.heartbeat
        beats, reported, doing, since = heartbeat.beats, 0, (0, 0.0), time.monotonic()
        while self._over is None:
            time.sleep(timeouts.REMOTE_HEARTBEAT)
            is_beating = beats != (beats := heartbeat.beats)
            place, now = heartbeat.place, time.monotonic()
            if doing != (doing := (place, beats if place == STEPPING else 0.0)):
                since = now
            is_waiting = place in _AWAITED and now > since
            awaited = f"{_AWAITED[place]} ({now - since:.0f} s)" if is_waiting else ""
            before, (reported, steps) = reported, self.work()
            notice = Notice(str(self.task), "alive", awaited, max(0, steps) * (before == reported))
            with suppress(Unreachable, InputError):
                if (lease := server.lease()) is not None and lease.ended:
                    self._over = RunOver(lease.error)
                elif is_waiting or (is_beating and self._store is not None):
                    server.send(notice)
