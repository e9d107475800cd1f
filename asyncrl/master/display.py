"""What the master tells the user, and what it tells a program that follows the run."""

import sys
import time
from typing import Any, Literal, NamedTuple

from asyncrl.config.units import format_duration, format_score
from asyncrl.processes.main import say

Topic = Literal["metrics", "episode", "checkpoint"]
_LINE_SECONDS = 5.0


class Progress(NamedTuple):
    steps: int
    seconds: float
    steps_per_second: float
    score: float | None
    workers: int
    seconds_left: float | None
    evaluated: float | None
    """The score of the latest evaluation."""

    def __str__(self) -> str:
        left = "-" if self.seconds_left is None else format_duration(self.seconds_left)
        evaluated = "" if self.evaluated is None else f"  eval {format_score(self.evaluated)}"
        return (
            f"step {self.steps:,}  {self.steps_per_second:,.0f} steps/s  "
            f"score {format_score(self.score)}{evaluated}  "
            f"{self.workers} worker{'' if self.workers == 1 else 's'}  {left} left"
        )


class Display:
    """Prints plain lines."""

    def __init__(self) -> None:
        self._shown_at = time.monotonic()

    def note(self, text: str) -> None:
        say(text)

    def warn(self, text: str) -> None:
        say(f"warning: {text}", sys.stderr)

    def show(self, progress: Progress) -> None:
        """The master calls this several times a second."""
        if progress.steps_per_second and time.monotonic() - self._shown_at >= _LINE_SECONDS:
            self._shown_at = time.monotonic()
            say(f"{format_duration(progress.seconds)}  {progress}")


class Listener:
    """A subclass passes events on to a script's callbacks. No method may wait."""

    topics: frozenset[Topic] = frozenset()

    def tell(self, topic: Topic, items: list[dict[str, Any]]) -> None:
        pass

    def wants_stop(self) -> bool:
        return False
