"""The tables and the chart of docs/performance.md, from what speed.py has measured."""

import math
import re
from pathlib import Path
from statistics import median
from typing import NamedTuple

from matplotlib.figure import Figure
from works import WORKS, Rival, Work

from asyncrl import __version__

DOCS = Path(__file__).parents[1] / "docs"
SPEEDS = "| workload | asyncrl, steps/s | peer | peer, steps/s | ratio | start-up, s | memory, MB | ceiling, steps/s |"  # noqa: E501
TIMES = "| workload | asyncrl, s | peer | peer, s | ratio | start-up, s |"


class Row(NamedTuple):
    name: str
    work: Work
    rival: Rival
    result: dict

    def of_both(self, key):
        """A goal that was not reached took for ever."""
        entries = [self.result["entries"][name] for name in ("asyncrl", self.rival.name)]
        return [[math.inf if x is None else x for x in entry[key]] for entry in entries]

    @property
    def is_bound(self):
        """Whether the peer ran out of time, so that the true ratio is higher."""
        return median(self.of_both("figures")[1]) == math.inf

    @property
    def ratio(self):
        ours, theirs = map(median, self.of_both("figures"))
        return ours / theirs if self.work.goal is None else min(theirs, self.work.seconds) / ours

    @property
    def is_met(self):
        return self.ratio >= (self.rival.target or 0)

    @property
    def ratio_text(self):
        return f"{'> ' * self.is_bound}{self.ratio:.1f}×"

    def line(self):
        ours, theirs = (self._spread(figures) for figures in self.of_both("figures"))
        start_ups = " and ".join(f"{median(x):.0f}" for x in self.of_both("start_ups"))
        cells = [self.title, ours, self.rival.name, theirs, f"**{self.ratio_text}**"]
        more = [self._memory(), f"{self.result['ceiling']:,}"] if self.work.goal is None else []
        return f"| {' | '.join([*cells, start_ups, *more])} |"

    @property
    def title(self):
        version = self.result["version"]
        return self.work.title + ("" if version == __version__ else f" ({version})")

    def _memory(self):
        if "megabytes" not in self.result["entries"]["asyncrl"]:
            return ""
        return " and ".join(f"{median(x):,.0f}" for x in self.of_both("megabytes"))

    def _spread(self, figures):
        form = "{:,.0f}" if self.work.goal is None else "{:.1f}"
        middle, low, high = (
            f"> {self.work.seconds:g}" if x == math.inf else form.format(x)
            for x in (median(figures), min(figures), max(figures))
        )
        return middle if low == high else f"{middle} ({low} to {high})"


def draw(rows, path):
    figure = Figure(figsize=(9, 0.9 + 0.32 * len(rows)), layout="constrained")
    axes = figure.subplots()
    places = range(len(rows))
    axes.barh(places, [row.ratio - 1 for row in rows], left=1, height=0.6)
    axes.axvline(1, color="grey", linewidth=0.8)
    ratios = axes.secondary_yaxis("right")
    ratios.set_yticks(places, [row.ratio_text for row in rows])
    axes.set_yticks(places, [f"{row.title}: {row.rival.name}" for row in rows])
    axes.set(xscale="log", xlabel="how many times faster asyncrl is", ylim=(len(rows) - 0.5, -0.5))
    axes.set_xticks(ticks := [1, 2, 5, 10, 20, 50], [f"{tick}×" for tick in ticks])
    axes.set_xlim(0.9 * min(1, *(row.ratio for row in rows)), 1.1 * max(row.ratio for row in rows))
    axes.minorticks_off()
    figure.savefig(path, dpi=120)


def publish(results):
    rows = [
        Row(name, work, rival, results[name])
        for name, work in WORKS.items()
        if name in results
        for rival in work.rivals
    ]
    page = (DOCS / "performance.md").read_text()
    for header, has_goal in ((SPEEDS, False), (TIMES, True)):
        lines = [row.line() for row in rows if (row.work.goal is not None) == has_goal]
        print(table := "\n".join([header, "|---" * (header.count("|") - 1) + "|", *lines]))
        page = re.sub(re.escape(header) + r"(\n\|.*)*", table, page)
    (DOCS / "performance.md").write_text(page)
    draw(rows, DOCS / "images/speed.png")
    return rows
