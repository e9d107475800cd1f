"""What a task tells the master of its work, a few times a second."""

import time
from collections.abc import Callable, Mapping
from typing import Any, TypedDict

_REPORT_SECONDS = 0.25


class Report(TypedDict):
    """What a task has seen since its last report. Its first one says that it is ready."""

    task: str
    exploration: float | None
    """How much a worker explores in the end."""
    episodes: list[tuple[int, float, int, str]]
    """The run's step count at the end of each, its raw score, its length and its policy."""
    staleness: list[int]
    statistics: dict[str, float]
    resting: bool
    """Whether it has stopped training, for now or for good."""


class Reporter:
    def __init__(
        self,
        send: Callable[[Report], None],
        task: str,
        exploration: float | None,
        statistics: Mapping[str, Any],
    ) -> None:
        """`statistics` is looked at anew for each report."""
        self.episodes: list[tuple[int, float, int, str]] = []
        self.staleness: list[int] = []
        self._send = send
        self._task = task
        self._exploration = exploration
        self._statistics = statistics
        self.report()

    def report_if_due(self) -> None:
        if time.monotonic() - self._sent_at >= _REPORT_SECONDS:
            self.report()

    def report(self, resting: bool = False) -> None:
        self._send(
            Report(
                task=self._task,
                exploration=self._exploration,
                episodes=self.episodes,
                staleness=self.staleness,
                statistics={name: float(value) for name, value in self._statistics.items()},
                resting=resting,
            )
        )
        self.episodes, self.staleness, self._sent_at = [], [], time.monotonic()
