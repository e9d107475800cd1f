"""The master's hold on the parameter servers: its leases, and the state that it keeps there.

Each time that the master fills the servers, a new generation of the state begins. Any call may
raise `Unreachable`.
"""

import itertools
import threading
import time
import uuid
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from asyncrl import timeouts
from asyncrl.distributed.cluster import PS, Cluster, Task
from asyncrl.distributed.messages import Assignment, Command, Lease, Notice, Report
from asyncrl.distributed.ps_client import ParameterStore, open_store
from asyncrl.distributed.ps_ops import StoreSpec
from asyncrl.distributed.rendezvous import Rendezvous
from asyncrl.distributed.rpc import Unreachable
from asyncrl.distributed.transport import SILENT
from asyncrl.errors import InputError, RunError
from asyncrl.learning.state import SharedState, Status
from asyncrl.processes.deadlines import Stopwatch, Waiting

Result = TypeVar("Result")


class Superseded(RunError):
    """The run goes on with another master."""


class Leases:
    def __init__(self, cluster: Cluster, run_id: str, wait_timeout: float) -> None:
        self.cluster = cluster
        self.servers = [Rendezvous(cluster, task) for task in cluster.tasks("ps")]
        self._lease = Lease(run_id, uuid.uuid4().hex, 0, None, 0, wait_timeout)
        self._serials = itertools.count()
        self._claimed: set[Task] = set()
        self._left: set[str] = set()
        """The tasks whose last notice the master has taken. The servers still wait for it."""

    def renew(self, step: int) -> list[str | None]:
        """Returns each server's generation. If one is missing, the others are still renewed."""
        generations, errors = [], []
        for server in self.servers:
            try:
                generations.append(watched(partial(self._renew, server, step), [server]))
            except Unreachable as error:
                errors.append(error)
        if errors:
            raise errors[0]
        return generations

    def begin_generation(self, assignment: Assignment, commands: list[Command], step: int) -> str:
        generation, first = uuid.uuid4().hex, self.servers[0]
        watched(partial(first.set_assignment, assignment), [first])
        watched(partial(first.set_commands, commands), [first])
        for server in reversed(self.servers):  # The workers read the first server's lease.
            watched(partial(self._write, server, step, generation), [server])
        return generation

    def take_notices(self) -> list[Notice]:
        notices = watched(self.servers[0].take_notices, self.servers[:1])
        for task, kind, *_ in notices:
            (self._left.add if kind == "left" else self._left.discard)(task)
        return notices

    def end_run(self, error: str | None, own_tasks: list[Task], patient: bool) -> None:
        """Tell every task that the run has ended. If `patient`, wait for absent servers."""
        seconds = min(timeouts.LINGER, self._lease.wait_timeout) if patient else 1.0
        waiting, servers = Waiting(lambda text: None), list(self.servers)
        with suppress(RunError):
            while servers:
                for server in list(servers):
                    with suppress(Unreachable):
                        watched(partial(self._end, server, error, own_tasks), [server])
                        servers.remove(server)
                if servers:
                    waiting.pause("", "", seconds)

    def _read(self, server: Rendezvous) -> Lease | None:
        found = server.lease()
        if found is None or found.ended:
            return found
        if found.run_id != self._lease.run_id and found.generation is not None:
            raise InputError(
                f"{server.name} holds another run, at step {found.step:,}. Give that run's --out, "
                "or stop its tasks first."
            )
        if found.master_id != self._lease.master_id and server.task in self._claimed:
            raise Superseded(f"another master has taken over {server.name}.")
        return found

    def _renew(self, server: Rendezvous, step: int) -> str | None:
        found = self._read(server)
        if found is not None and found.ended:
            raise Unreachable("it is leaving a run that ended", server.name)
        generation = found.generation if found else None
        self._write(server, step, generation)
        return generation

    def _write(self, server: Rendezvous, step: int, generation: str | None) -> None:
        server.set_lease(
            self._lease._replace(serial=next(self._serials), generation=generation, step=step)
        )
        self._claimed.add(server.task)

    def _end(self, server: Rendezvous, error: str | None, own_tasks: list[Task]) -> None:
        with suppress(InputError, Superseded):  # Such a server belongs to another master.
            self._read(server)
            for task in self._left | set(map(str, own_tasks)):
                server.send(Notice(task, "left"))
            server.set_lease(self._lease._replace(ended=True, error=error))


class ParameterServers:
    def __init__(self, leases: Leases, spec: StoreSpec, assignment: Assignment) -> None:
        self._leases, self._spec, self._assignment = leases, spec, assignment
        self._store: ParameterStore | None = None
        self._renewed_at = 0.0
        self._commands: list[Command] = []

    def take_over(self, step: int, keep: Callable[[SharedState, list[Report]], None]) -> None:
        """Free earlier generations. If one is whole, first give its state and reports to `keep`."""
        for generation in filter(None, dict.fromkeys(self._leases.renew(step))):
            self._open(generation)
            if self._ask(ParameterStore.is_ready):
                self.heartbeat(self._ask(ParameterStore.count, 0, 0).seconds, stop=True)
                keep(self.snapshot(), self._ask(ParameterStore.take_reports))
            self._ask(ParameterStore.discard)

    def restore(self, state: SharedState) -> Status:
        self._open(self._leases.begin_generation(self._assignment, self._commands, state.steps))
        return self._ask(ParameterStore.restore, state)

    def take_messages(self, step: int) -> tuple[list[Report], list[Notice]]:
        """It also renews the leases when that is due."""
        if time.monotonic() - self._renewed_at >= timeouts.LEASE_RENEWAL:
            for server, held in zip(self._leases.servers, self._leases.renew(step), strict=True):
                if held != self._generation:
                    raise Unreachable("it has come back empty", server.name)
            self._renewed_at = time.monotonic()
        return self._ask(ParameterStore.take_reports), self._leases.take_notices()

    def pass_on(self, commands: list[Command]) -> None:
        """Every task follows these, and so does any that starts later."""
        self._commands += commands
        first = self._leases.servers[0]
        watched(partial(first.set_commands, commands, append=True), [first])

    def heartbeat(self, seconds: float, stop: bool) -> Status:
        return self._ask(ParameterStore.heartbeat, seconds, stop, len(self._commands))

    def snapshot(self) -> SharedState:
        return self._ask(ParameterStore.snapshot)

    def cause_of(self, error: Unreachable) -> Unreachable:
        """The error of a server that is down, if one is. All are dialled again from now on."""
        for server in self._leases.servers:
            server.disconnect()
        try:
            for server in self._leases.servers:
                server.probe()
        except Unreachable as cause:
            return cause
        return error

    def _open(self, generation: str) -> None:
        if self._store is not None:
            self._store.abandon()
        self._generation = generation
        self._store = open_store(self._leases.cluster, PS, generation, self._spec)

    def _ask(self, method: Callable[..., Result], *arguments: Any) -> Result:
        call = partial(method, self._store, *arguments)
        return watched(call, self._leases.servers, self._spec.call_seconds)


def watched(
    call: Callable[[], Result], needed: list[Rendezvous], seconds: float = timeouts.RPC
) -> Result:
    """Make a call under a watchdog, since TensorFlow's timeouts miss some waits."""
    answer: Future[Result] = Future()
    answered = threading.Event()

    def run() -> None:
        try:
            answer.set_result(call())
        except Exception as error:
            answer.set_exception(error)
        answered.set()

    threading.Thread(target=run, daemon=True).start()
    watch = Stopwatch(longest_gap=5.0)
    while not answered.wait(timeouts.LEASE_RENEWAL):
        # TensorFlow would go on dialling a dead server until the call's time is up.
        for server in needed:
            server.probe(may_be_slow=True)
        if watch.read() > seconds + timeouts.RPC:
            raise Unreachable(SILENT, " or ".join(server.name for server in needed))
    return answer.result()
