"""Where a task's time goes, and what its replay does."""

import time
from collections import defaultdict


class Meter:
    def __init__(self) -> None:
        self.replay_sizes: dict[str, int] = {}
        """The transitions that each policy's replay holds."""
        self.added = self.replayed = 0
        """Transitions into the replays and out of them, since the last reading."""
        self.skipped = 0
        """Gradients that were not finite, since the last reading."""
        self._seconds: dict[str, float] = defaultdict(float)
        self._lapped_at = time.perf_counter()

    def lap(self, activity: str) -> None:
        """The time since the last lap went into this."""
        now = time.perf_counter()
        self._seconds[activity] += now - self._lapped_at
        self._lapped_at = now

    def restart(self) -> None:
        """After a time in which the task did not train."""
        self._lapped_at = time.perf_counter()

    def take_seconds(self) -> dict[str, float]:
        seconds, self._seconds = self._seconds, defaultdict(float)
        return seconds

    def take_skipped(self) -> int:
        skipped, self.skipped = self.skipped, 0
        return skipped

    def take_replay(self) -> tuple[int, int, int] | None:
        """The transitions that are held, and those added and replayed since the last call."""
        reading = (sum(self.replay_sizes.values()), self.added, self.replayed)
        self.added = self.replayed = 0
        return reading if self.replay_sizes else None
