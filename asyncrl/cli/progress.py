"""The display of a run: a live bar on a terminal, plain lines anywhere else."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from asyncrl.cli.commands import say
from asyncrl.config.units import format_duration, format_score
from asyncrl.training.display import Display, Standing
from asyncrl.training.request import Run

_LINE_SECONDS = 5.0
_ROOM_FOR_CTRL_C = 3
"""The terminal echoes ^C after the bar, and a line that wrapped would be drawn twice."""


def describe(standing: Standing, gap: str) -> str:
    left = "-" if standing.seconds_left is None else format_duration(standing.seconds_left)
    return gap.join(
        [
            f"step {standing.steps:,}",
            f"{standing.steps_per_second:,.0f} steps/s",
            f"score {format_score(standing.score)}",
            *[f"eval {format_score(standing.evaluated)}"] * (standing.evaluated is not None),
            f"{standing.workers} worker{'' if standing.workers == 1 else 's'}",
            f"{left} left",
        ]
    )


def describe_ending(run: Run) -> str:
    score = "" if run.return_mean is None else f", with a score of {format_score(run.return_mean)}"
    counts = f"at step {run.steps:,}, after {run.episodes:,} episodes"
    lines = [
        f"Stopped by {run.stopped_by} {counts}{score}",
        *(f"Policy {name}: {format_score(mean)}" for name, mean in run.policy_return_means.items()),
    ]
    if run.eval_return_mean is not None:
        lines.append(f"The last evaluation scored {format_score(run.eval_return_mean)}")
    return "\n".join(lines)


class PlainLines:
    def __init__(self) -> None:
        self._shown_at = time.monotonic()

    def note(self, text: str) -> None:
        say(text)

    def warn(self, text: str) -> None:
        say(f"warning: {text}", sys.stderr)

    def show(self, standing: Standing) -> None:
        if standing.steps_per_second and time.monotonic() - self._shown_at >= _LINE_SECONDS:
            self._shown_at = time.monotonic()
            say(f"{format_duration(standing.seconds)}  {describe(standing, '  ')}")


class LiveBar(PlainLines):
    def __init__(self, console: Console) -> None:
        super().__init__()
        self._console = console
        self._live: Live | None = None

    def warn(self, text: str) -> None:
        self.close()
        super().warn(text)

    def show(self, standing: Standing) -> None:
        left = standing.seconds_left
        total = 1.0 if left is None else standing.seconds + left
        row = Table.grid(padding=(0, 1), expand=True)
        row.width = self._console.width - _ROOM_FOR_CTRL_C
        row.add_column(ratio=1)
        row.add_column(no_wrap=True)
        bar = ProgressBar(total, 0.0 if left is None else standing.seconds)
        row.add_row(bar, Text(describe(standing, "  ")))
        with suppress(OSError):  # The terminal may have hung up.
            if self._live is None:
                self._live = Live(row, console=self._console, auto_refresh=False)
                self._live.start()
                self._console.show_cursor()  # A killed run could not bring it back.
            self._live.update(row, refresh=True)

    def close(self) -> None:
        if self._live is not None:
            with suppress(OSError):
                self._live.stop()
            self._live = None


@contextmanager
def open_display() -> Iterator[Display]:
    console = Console()
    if not sys.stdout.isatty() or console.is_dumb_terminal:
        yield PlainLines()
        return
    bar = LiveBar(console)
    try:
        yield bar
    finally:
        bar.close()
