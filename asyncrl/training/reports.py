"""What a task tells the master of its work, a few times a second."""

import time
from collections.abc import Callable, Mapping
from typing import Any, TypedDict

from asyncrl.training.meter import Meter

_REPORT_SECONDS = 0.25
_WRAPPER_SECONDS = 2.0

Ended = tuple[int, float, int, str, dict[str, float]]
"""The run's step count at the end of an episode, and then the fields of that `Episode`."""
Wrappers = tuple[int, dict[str, Any]]
"""How many rollouts a worker has made, and the statistics that its wrappers have from them."""


class Report(TypedDict):
    """What a task has seen since its last report. Its first one says that it is ready."""

    task: str
    exploration: float | None
    """How much a worker explores in the end."""
    episodes: list[Ended]
    staleness: list[int]
    statistics: dict[str, float]
    seconds: dict[str, float]
    """By activity."""
    replay: tuple[int, int, int] | None
    """The transitions that it holds, has added and has replayed."""
    skipped: int
    """Gradients that were not finite."""
    wrappers: Wrappers | None
    resting: bool
    """Whether it has stopped training, for now or for good."""


def episodes_in(reports: list[Report]) -> list[dict[str, Any]]:
    """As a callback gets them."""
    keys = ("step", "return", "length", "policy", "info")
    episodes: list[dict[str, Any]] = [
        {**dict(zip(keys, episode, strict=True)), "worker": int(report["task"].partition(":")[2])}
        for report in reports
        for episode in report["episodes"]
    ]
    return sorted(episodes, key=lambda episode: episode["step"])


class Reporter:
    def __init__(
        self,
        send: Callable[[Report], None],
        task: str,
        exploration: float | None,
        statistics: Mapping[str, Any],
        meter: Meter,
        wrappers: Callable[[], Wrappers] | None = None,
    ) -> None:
        """`statistics` is looked at anew for each report."""
        self.episodes: list[Ended] = []
        self.staleness: list[int] = []
        self._send = send
        self._task = task
        self._exploration = exploration
        self._statistics = statistics
        self._meter = meter
        self._wrappers = wrappers
        self._began_at = self._wrappers_due = time.monotonic()
        meter.restart()
        self.report()

    def report_if_due(self) -> None:
        if time.monotonic() - self._sent_at >= _REPORT_SECONDS:
            self.report()
            self._meter.lap("report")

    def report(self, resting: bool = False) -> None:
        self._send(
            Report(
                task=self._task,
                exploration=self._exploration,
                episodes=self.episodes,
                staleness=self.staleness,
                statistics={name: float(value) for name, value in self._statistics.items()},
                seconds=self._meter.take_seconds(),
                replay=self._meter.take_replay(),
                skipped=self._meter.take_skipped(),
                wrappers=self._wrappers_if_due(resting),
                resting=resting,
            )
        )
        self.episodes, self.staleness, self._sent_at = [], [], time.monotonic()

    def _wrappers_if_due(self, resting: bool) -> Wrappers | None:
        """They may be large, and they change less and less."""
        now = time.monotonic()
        if self._wrappers is None or (now < self._wrappers_due and not resting):
            return None
        self._wrappers_due = now + min(now - self._began_at, _WRAPPER_SECONDS)
        return self._wrappers()
