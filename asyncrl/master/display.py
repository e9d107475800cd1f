"""What the master tells the user, and what it tells a program that follows the run."""

import sys
import time
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from asyncrl.config.settings import Settings
from asyncrl.config.units import format_duration, format_score
from asyncrl.distributed.messages import Command
from asyncrl.processes.main import say
from asyncrl.runs.checkpoint import Checkpoint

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
    awaited: str = ""
    """What a worker has been waiting for, if it is slow to come."""
    success: float | None = None
    """The share of the latest episodes that succeeded, if the environment says."""

    def __str__(self) -> str:
        left = "-" if self.seconds_left is None else format_duration(self.seconds_left)
        evaluated = "" if self.evaluated is None else f"  eval {format_score(self.evaluated)}"
        success = "" if self.success is None else f"  success {self.success:.0%}"
        return (
            f"step {self.steps:,}  {self.steps_per_second:,.0f} steps/s  "
            f"score {format_score(self.score)}{success}{evaluated}  "
            f"{self.workers} worker{'' if self.workers == 1 else 's'}  {left} left"
            + (f"  waiting for {self.awaited}" if self.awaited else "")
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
        is_news = progress.steps_per_second or progress.awaited
        if is_news and time.monotonic() - self._shown_at >= _LINE_SECONDS:
            self._shown_at = time.monotonic()
            say(f"{format_duration(progress.seconds)}  {progress}")


class Listener:
    """A subclass passes events on to a script's callbacks. No method may wait."""

    topics: frozenset[Topic] = frozenset()

    def begin(self, settings: Settings) -> None:
        """It is called before any `tell`."""

    def tell(self, topic: Topic, items: list[dict[str, Any]]) -> None:
        pass

    def take_commands(self, checkpoint: Callable[[], Checkpoint]) -> list[Command]:
        """Those since the last call. `checkpoint` gives the run as it is, even after its end."""
        return []
