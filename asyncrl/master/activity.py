"""What the workers' environments are doing between two reports."""

from collections.abc import Iterable

from asyncrl import timeouts
from asyncrl.distributed.messages import Notice, Report
from asyncrl.master.display import Display
from asyncrl.processes.deadlines import Stopwatch


class Activity:
    def __init__(self, display: Display, tracebacks: set[str]) -> None:
        """`tracebacks` are those that the user has seen, without their last lines."""
        self.dropped = 0
        """The number of episodes that a fault has ended."""
        self._display, self._tracebacks = display, tracebacks
        self._watch = Stopwatch()
        self._latest: dict[str, tuple[float, Notice]] = {}

    @property
    def steps(self) -> int:
        """Those of slow rollouts, which the counters do not have yet."""
        return sum(notice.steps for _, notice in self._latest.values())

    @property
    def awaited(self) -> str:
        since = self._watch.read() - 2 * timeouts.REMOTE_HEARTBEAT
        return next((x.text for at, x in self._latest.values() if x.text and at > since), "")

    def update(self, reports: Iterable[Report], notices: Iterable[Notice], down: set[str]) -> None:
        now = self._watch.read()
        for notice in notices:
            if notice.kind == "alive":
                self._latest[notice.task] = (now, notice)
            elif notice.kind == "dropped":
                self._count_fault(notice)
        for task in down.union(report.task for report in reports):
            self._latest.pop(task, None)

    def _count_fault(self, notice: Notice) -> None:
        """Each new kind of fault is shown in full. After that, the 10th, the 100th and so on."""
        self.dropped += 1
        place, _, message = notice.text.rpartition("\n")
        kind = place or message.partition(" (")[0]
        if kind not in self._tracebacks:
            self._tracebacks.add(kind)
            self._display.warn(
                f"{notice.task} has dropped an episode, and rebuilds that copy of the environment:"
                + (f"\n{notice.text}" if place else f" {message}")
            )
        elif self.dropped >= 10 and str(self.dropped).rstrip("0") == "1":
            self._display.warn(
                f"{self.dropped:,} episodes have been dropped. The latest: {message}"
            )
