"""What the master makes of the tasks' reports on their learning and their time."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable

from asyncrl.training.reports import Report
from asyncrl.training.scoreboard import mean


class Gauges:
    def __init__(self) -> None:
        self.skipped = 0
        self._replay_sizes: dict[str, int] = {}
        self._clear()

    def add(self, reports: Iterable[Report]) -> None:
        for report in reports:
            self._staleness += report["staleness"]
            self.skipped += report["skipped"]
            for name, value in report["statistics"].items():
                if math.isfinite(value):
                    self._statistics[name].append(value)
            self._seconds[report["task"].partition(":")[0]].update(report["seconds"])
            if report["replay"] is not None:
                self._replay_sizes[report["task"]], added, replayed = report["replay"]
                self._added += added
                self._replayed += replayed

    def take_figures(self, lost: Collection[str] = ()) -> dict[str, float | None]:
        """Over the reports since the last call."""
        figures = {
            "staleness": mean(self._staleness),
            "staleness_max": max(self._staleness, default=None),
            **{name: mean(values) for name, values in self._statistics.items()},
        }
        if self.skipped:
            figures["skipped_gradients"] = self.skipped
        if self._replay_sizes:
            figures["replay_size"] = sum(x for k, x in self._replay_sizes.items() if k not in lost)
            figures["replay_ratio"] = self._replayed / self._added if self._added else None
        for role, seconds in self._seconds.items():
            for activity, spent in seconds.items():
                figures[f"{role}_time/{activity}"] = round(spent / (seconds.total() or 1), 4)
        self._clear()
        return figures

    def _clear(self) -> None:
        self._staleness: list[int] = []
        self._statistics: dict[str, list[float]] = defaultdict(list)
        self._seconds: dict[str, Counter[str]] = defaultdict(Counter)
        self._added = self._replayed = 0
