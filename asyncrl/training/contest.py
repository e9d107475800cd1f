"""Which weights are the best, going by the scores of training episodes."""

from collections.abc import Callable
from statistics import fmean

from asyncrl.runs.checkpoint import Checkpoint


class Contest:
    """Scores lag behind the weights. So the last weights of a stretch of perfect scores are those
    that end it, and weights that only equal the record must first hold it for another window.
    """

    def __init__(self, window: int, snapshot: Callable[[], Checkpoint]) -> None:
        self._window = window
        self._snapshot = snapshot
        self._contender: Checkpoint | None = None
        self._episodes_since = 0

    def winner(
        self, scores: list[float], new_episodes: int, record: float | None
    ) -> tuple[Checkpoint, float] | None:
        """A new best checkpoint and its score. A few lucky first episodes set no record."""
        # Without a new episode, the score says nothing about the weights as they are now.
        if len(scores) < self._window or (record is not None and not new_episodes):
            return None
        # Short episodes come in numbers, and all those that are new make for a less lucky mean.
        score = fmean(scores[-max(self._window, new_episodes) :])
        if score != record:
            self._contender = None
            return (self._snapshot(), score) if record is None or score > record else None
        self._episodes_since += new_episodes
        if self._contender is not None and self._episodes_since < self._window:
            return None
        proven, self._contender, self._episodes_since = self._contender, self._snapshot(), 0
        return None if proven is None else (proven, score)
