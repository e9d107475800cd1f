"""Which tasks are alive, and whether the run can go on."""

from collections.abc import Sequence

from asyncrl import timeouts
from asyncrl.config.settings import Settings
from asyncrl.distributed.cluster import LEARNER, PS, Cluster
from asyncrl.distributed.messages import Notice, Report
from asyncrl.errors import RunError
from asyncrl.master.activity import Activity
from asyncrl.master.writer import RunWriter
from asyncrl.processes.deadlines import Stopwatch, Waiting
from asyncrl.processes.supervisor import Supervisor

_SHORTEST_SILENCE = 10.0


class Liveness:
    def __init__(
        self,
        cluster: Cluster,
        supervisors: list[Supervisor],
        settings: Settings,
        writer: RunWriter,
        spans_machines: bool,
    ) -> None:
        """`supervisors` are those of the master's own command."""
        self.lost: set[str] = set()
        self._cluster, self._supervisors = cluster, supervisors
        self._settings, self._display = settings, writer.display
        self._writer = writer
        self._spans_machines = spans_machines
        self._supervised = {job for supervisor in supervisors for job in supervisor.jobs}
        self._longest_silence = max(
            (settings.hang_timeout or timeouts.HANG) + timeouts.LIVENESS_MARGIN, _SHORTEST_SILENCE
        )
        self._failure: str | None = None
        self._watch, self._idle = Stopwatch(), Stopwatch()
        self._seen: set[str] = set()
        self._paused: set[str] = set()
        self._resetting: set[str] = set()
        self._given_up: set[str] = set()
        self._tracebacks: set[str] = set()
        self.activity = Activity(writer.display, self._tracebacks)
        self.restart()

    def restart(self) -> None:
        """The silence of tasks says nothing about them while the master cannot hear them."""
        self._heard_at: dict[str, float] = {}
        self._waiting: Waiting | None = None
        self._work = -1

    @property
    def workers(self) -> int:
        return len(self._heard_at.keys() - {str(LEARNER)})

    @property
    def is_training(self) -> bool:
        """A worker that is in its environments' first reset counts too."""
        return self._missing() is None or bool(self._resetting)

    @property
    def all_paused(self) -> bool:
        return self._paused >= self._heard_at.keys()

    @property
    def is_learning(self) -> bool:
        """Whether a central learner is alive and has not paused."""
        return str(LEARNER) in self._heard_at.keys() - self._paused

    def update(self, reports: Sequence[Report] = (), notices: Sequence[Notice] = ()) -> None:
        """A report makes a task alive, and any message keeps it alive."""
        down, now = self._poll_supervisors(), self._watch.read()
        for task, kind, text, _ in notices:
            self._heard_at |= {task: now} if task in self._heard_at else {}
            if kind in ("resetting", "reset"):
                (self._resetting.add if kind == "resetting" else self._resetting.discard)(task)
            elif kind not in ("alive", "dropped") and task not in self._supervised:
                down.add(task)
                if kind == "refused":
                    self._display.warn(text)
                elif kind == "fatal":
                    self._failure = self._failure or text
                elif task in self._heard_at and task not in self._paused:
                    self._display.note(f"{task} has left.")
        for report in (x for x in reports if x.task not in down):
            self._welcome(report.task)
            self._heard_at[report.task] = now
            (self._paused.add if report.paused else self._paused.discard)(report.task)
        self._resetting -= down
        self.activity.update(reports, notices, down)
        for task, heard_at in list(self._heard_at.items()):
            if task in down or now - heard_at > self._longest_silence:
                del self._heard_at[task]
                self.lost.add(task)
                if task not in down:
                    silence, left = self._longest_silence, self.workers
                    self._display.warn(
                        f"{task} has been silent for {silence:g} s ({left} worker(s) left)."
                    )

    def raise_if_failed(self) -> None:
        if self._failure is not None:
            raise RunError(self._failure)

    def check_progress(self, work: int) -> None:
        """End a run whose `work` does not grow. Tasks on other machines may still be coming."""
        settings, missing = self._settings, self._spans_machines and self._missing()
        work += self.activity.steps
        if missing or work > self._work:
            self._work = max(work, self._work)
            self._idle.reset()
        if missing:
            quiet = timeouts.QUIET_START if self._supervised else timeouts.REMOTE_HEARTBEAT
            self._waiting = self._waiting or Waiting(self._display.note, quiet)
            self._waiting.note(missing, "none is training", settings.wait_timeout)
            return
        self._waiting = None
        if self._idle.read() > settings.stall_timeout:
            dumps = [x for supervisor in self._supervisors for x in supervisor.stacks()]
            raise RunError(
                f"no worker has got any further for {settings.stall_timeout:g} s. "
                "If the environment is slow rather than stuck, raise stall_timeout."
                + "".join(map(self._writer.keep_stacks, dumps))
            )

    def wait_for_servers(self) -> Waiting:
        quiet = timeouts.QUIET_START if str(PS) in self._supervised else 1.0
        return Waiting(self._display.note, quiet)

    def _missing(self) -> str | None:
        """The task without which there can be no training."""
        if self._settings.central and str(LEARNER) not in self._heard_at:
            return self._cluster.describe(LEARNER)
        return None if self.workers else "a worker"

    def _welcome(self, task: str) -> None:
        if task in self.lost:
            self._display.note(f"{task} is back.")
        elif self._spans_machines and task not in self._seen:
            self._display.note(f"{task} has joined.")
        self.lost.discard(task)
        self._seen.add(task)

    def _poll_supervisors(self) -> set[str]:
        """Show what has happened. Returns the tasks that have gone down."""
        events = [event for supervisor in self._supervisors for event in supervisor.poll()]
        for event in (x for x in events if x.kind != "done"):
            stacks, is_lost = self._writer.keep_stacks(event), event.kind != "restarting"
            # An error holds its whole cause, because a script may catch it and see no warning.
            text, cause = (event.describe(shown) + stacks for shown in (self._tracebacks, set()))
            if event.kind == "output":
                self._display.note(text)
            elif is_lost and (event.kind == "fatal" or not set(event.jobs) <= self._worker_names):
                self._failure = self._failure or cause
            else:
                self._display.warn(text)
                (self._given_up.update if is_lost else self._given_up.difference_update)(event.jobs)
                # In a user's cluster, another command may still start a worker.
                has_guests = self._heard_at.keys() - self._worker_names - {str(LEARNER)}
                is_last = self._given_up == self._worker_names and not has_guests
                if self._cluster.is_managed and is_last:
                    self._failure = self._failure or f"no worker is left. {cause}"
        return {job for event in events for job in event.jobs}

    @property
    def _worker_names(self) -> set[str]:
        return set(map(str, self._cluster.tasks("worker")))
