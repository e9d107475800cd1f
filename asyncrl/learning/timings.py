"""Where a task's time goes."""

import time
from collections import defaultdict


class Timings:
    def __init__(self) -> None:
        self._seconds: dict[str, float] = defaultdict(float)
        self._lapped_at = time.perf_counter()

    def lap(self, activity: str) -> None:
        """Count the time since the last lap as spent on this activity."""
        now = time.perf_counter()
        self._seconds[activity] += now - self._lapped_at
        self._lapped_at = now

    def take(self) -> dict[str, float]:
        """The seconds of each activity since the last call."""
        seconds, self._seconds = self._seconds, defaultdict(float)
        self._lapped_at = time.perf_counter()
        return seconds
