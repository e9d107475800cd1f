"""Training time, and the speed of training."""

import time
from collections import deque

_LONGEST_TICK = 30.0
_SPEED_SECONDS = 10.0


class TrainingClock:
    """Runs from the first worker's start, on top of the time of earlier stretches."""

    def __init__(self, seconds: float, steps: int) -> None:
        self.seconds = seconds
        self._ticked_at: float | None = None
        self._samples = deque([(seconds, steps)])

    def tick(self) -> None:
        now = time.monotonic()
        # A longer gap means that the whole run was suspended.
        if self._ticked_at is not None and now - self._ticked_at < _LONGEST_TICK:
            self.seconds += now - self._ticked_at
        self._ticked_at = now

    def record(self, steps: int) -> None:
        self._samples.append((self.seconds, steps))
        while self._samples[1][0] < self.seconds - _SPEED_SECONDS:
            self._samples.popleft()

    @property
    def steps_per_second(self) -> float:
        """Over the last ten seconds."""
        (then, earlier), (now, later) = self._samples[0], self._samples[-1]
        return (later - earlier) / (now - then) if now > then else 0.0
