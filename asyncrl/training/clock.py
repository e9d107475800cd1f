"""Training time, and the speed of training."""

import time
from collections import deque

_LONGEST_TICK = 30.0
_LONGEST_WARM_UP = 5.0
"""A first rollout builds its graphs, which is start-up. One that takes longer counts in full."""
_SPEED_SECONDS = 10.0


class TrainingClock:
    """Adds to the time of a run's earlier stretches, leaving out this one's start-up."""

    def __init__(self, seconds: float, steps: int) -> None:
        self.seconds = seconds
        self.running = False
        self._warm_up = 0.0
        self._ticked_at: float | None = None
        self._samples = deque([(seconds, steps)])

    def tick(self, any_worker: bool) -> None:
        """The clock stands while no worker resets, acts or learns."""
        now, before = time.monotonic(), self._ticked_at
        self._ticked_at = now if any_worker else None
        if not any_worker:
            self.running = False
        elif before is not None and now - before < _LONGEST_TICK:  # Or the run was suspended.
            if self.running:
                self.seconds += now - before
                return
            self._warm_up += now - before
            if self._warm_up > _LONGEST_WARM_UP:
                self.seconds += self._warm_up
                self.running, self._warm_up = True, 0.0

    def record(self, steps: int) -> None:
        if not self.running:
            if steps > self._samples[-1][1]:
                self.running, self._warm_up = True, 0.0
            self._samples = deque([(self.seconds, steps)])
        self._samples.append((self.seconds, steps))
        while self._samples[1][0] < self.seconds - _SPEED_SECONDS:
            self._samples.popleft()

    @property
    def steps_per_second(self) -> float:
        """Over the last ten seconds."""
        (then, earlier), (now, later) = self._samples[0], self._samples[-1]
        return (later - earlier) / (now - then) if now > then else 0.0
