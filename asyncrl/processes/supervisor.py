"""The supervisor: a process that runs jobs in children, and restarts those that die or hang.

It has loaded TensorFlow but never uses it. So it can fork at any time, and a restart takes about
a second.
"""

import multiprocessing
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing.connection import Connection
from typing import Any, Literal, NamedTuple

from asyncrl import timeouts
from asyncrl.backend.process import preload_tensorflow
from asyncrl.errors import InputError, RunError
from asyncrl.processes.child import Child, Exit, end_all, pass_on_suspension
from asyncrl.processes.deadlines import Stopwatch
from asyncrl.processes.heartbeat import BUILDING, CLOSING, RESETTING, Heartbeat

_MOST_EVENTS = 1000


class FatalError(RunError):
    """A fault of the problem rather than of one machine, such as a NaN. No restart can fix it."""


class Job(NamedTuple):
    name: str
    title: str
    """The name of its process."""
    run: Callable[[Heartbeat], Any]
    """If it returns None, it is started again at once."""
    restarts: bool = True
    terminable: bool = True


class Event(NamedTuple):
    kind: Literal["output", "restarting", "refused", "failed", "fatal", "done", "busy"]
    """`refused` is bad input, `failed` ends the jobs, and `fatal` ends the whole run.

    `busy` only says that the jobs are still at work.
    """
    jobs: list[str]
    text: str = ""
    detail: Any = ""
    """A traceback or one line. For a job that is `done`, it is what the job returned."""
    stacks: str = ""
    """Where each thread of a job that hangs is."""

    def describe(self, shown: set[str]) -> str:
        """A traceback is added to `shown`. If it is there already, only its last line is given."""
        place, _, message = self.detail.rpartition("\n")
        if not place or place in shown:
            return f"{self.text}: {message}" if message else self.text
        shown.add(place)
        return f"{self.text}:\n{self.detail}"


class Supervisor:
    """The parent's handle on a supervisor. The parent must not have used TensorFlow yet."""

    def __init__(
        self, jobs: list[str], serve: Callable[[Connection], None], is_here: bool = False
    ) -> None:
        """`serve` sends events on its channel, and returns when it receives None."""
        self.jobs, self._is_here = jobs, is_here
        self.is_gone = False
        self._sending = threading.Lock()
        self._channel, theirs = multiprocessing.Pipe()
        self._child = Child("asyncrl-super", partial(serve, theirs), terminable=False)
        theirs.close()
        pass_on_suspension(signal.SIGTSTP)

    @classmethod
    def of(cls, jobs: list[Job]) -> "Supervisor":
        return cls([job.name for job in jobs], partial(_supervise, jobs), is_here=True)

    def submit(self, job: Job | str | None) -> None:
        """Add a job, ask for a job's stacks by its name, or with None end. This never waits."""

        def send() -> None:
            with self._sending, suppress(OSError):
                self._channel.send(job)

        threading.Thread(target=send, daemon=True).start()

    def stacks(self) -> list[Event]:
        """Those of every job on this machine, for a run that is stuck. Other events are lost."""
        found: list[Event] = []
        for name in self.jobs if self._is_here else []:
            self.submit(name)
            found += [event for event in self.poll(timeouts.SHUTDOWN) if event.stacks]
        return found

    def poll(self, timeout: float = 0) -> list[Event]:
        events: list[Event] = []
        with suppress(EOFError, OSError):
            while len(events) < _MOST_EVENTS and self._channel.poll(0 if events else timeout):
                events.append(self._channel.recv())
        if not (events or self.is_gone) and (outcome := self._child.poll()) is not None:
            self.is_gone = True
            text = f"the supervisor of {', '.join(self.jobs) or 'the evaluator'} is gone"
            return [Event("failed", self.jobs, text, outcome.crash or str(outcome.error))]
        return events


@contextmanager
def closing_all(*supervisors: Supervisor) -> Iterator[list[Supervisor]]:
    """Gives a list that may grow. Its supervisors all end at the same time."""
    opened = list(supervisors)
    try:
        yield opened
    finally:
        deadline = time.monotonic() + timeouts.SHUTDOWN
        for supervisor in opened:
            supervisor.submit(None)
        for supervisor in opened:
            while not supervisor._child.poll(0.01) and time.monotonic() < deadline:
                if any(event.kind == "busy" for event in supervisor.poll()):
                    deadline = time.monotonic() + timeouts.SHUTDOWN
            supervisor._child.kill()


def _supervise(jobs: list[Job], channel: Connection) -> None:
    preload_tensorflow()
    pass_on_suspension(signal.SIGSTOP)
    supervised = {job.name: SupervisedJob(job) for job in jobs}
    try:
        while True:
            for event in filter(None, [job.check() for job in supervised.values()]):
                channel.send(event)
            if channel.poll(timeouts.POLL):
                if (job := channel.recv()) is None:
                    return
                if isinstance(job, str):
                    child = supervised[job].child
                    channel.send(Event("busy", [job], stacks=child.stacks() if child else ""))
                else:
                    supervised[job.name] = SupervisedJob(job)
    finally:
        _end_jobs(list(supervised.values()), channel)


def _end_jobs(jobs: list["SupervisedJob"], channel: Connection) -> None:
    """Wait for as long as environments are being closed, and ask the parent to wait too."""
    since_told = Stopwatch()

    def is_closing() -> bool:
        if since_told.read() > timeouts.LEASE_RENEWAL:
            since_told.reset()
            with suppress(OSError):
                channel.send(Event("busy", []))
        return any(job.is_closing for job in jobs)

    end_all((job.child for job in jobs if job.child), is_closing)


class SupervisedJob:
    """One job, through all its restarts."""

    def __init__(self, job: Job) -> None:
        self.child: Child | None = None
        self._job = job
        self._due: float | None = 0.0
        self._failures = 0
        self.heartbeat = Heartbeat()

    @property
    def is_closing(self) -> bool:
        is_running = self.child is not None and self.child.poll() is None
        return is_running and self.heartbeat.place == CLOSING and not self.heartbeat.why_overdue()

    def check(self) -> Event | None:
        job = self._job
        if self.child is None:
            if self._due is not None and time.monotonic() >= self._due:
                self.heartbeat, self._age = Heartbeat(self.heartbeat.normal_seconds), Stopwatch()
                self.child = Child(job.title, partial(job.run, self.heartbeat), job.terminable)
            return None
        if self.heartbeat.place in (BUILDING, RESETTING):
            self._age.reset()  # Or a slow start would make any crash look like a first.
        if self._age.read() - self.heartbeat.still_seconds > timeouts.HEALTHY:
            self._failures = 0
        outcome, verb, stacks = self.child.poll(), "crashed", ""
        if outcome is None:
            if (reason := self.heartbeat.why_overdue()) is None:
                return None
            outcome, verb, stacks = Exit(crash=reason), "hung", self.child.stacks()
        self.child.kill()
        self.child = self._due = None
        event = self._judge(outcome, verb)
        return event and event._replace(stacks=stacks)

    def _judge(self, outcome: Exit, verb: str) -> Event | None:
        name, (value, error, crash) = self._job.name, outcome
        if isinstance(error, InputError):
            return Event("refused", [name], f"{name}: {error}")
        if error is not None:
            return Event(
                "fatal" if isinstance(error, FatalError) else "failed", [name], f"{name}: {error}"
            )
        if crash is None:
            self._due = 0.0 if value is None else None
            return None if value is None else Event("done", [name], detail=value)
        self._failures += 1
        if not self._job.restarts or self._failures > len(timeouts.BACK_OFF):
            text = f"{name} {verb}, and is given up after {self._failures - 1} restarts in a row"
            return Event("failed", [name], text, crash)
        delay = timeouts.BACK_OFF[self._failures - 1]
        self._due = time.monotonic() + delay
        return Event("restarting", [name], f"{name} {verb}, and restarts in {delay:g} s", crash)
