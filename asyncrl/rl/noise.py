"""Exploration noise that is correlated from step to step."""

import math
from collections import deque
from typing import Any, Protocol

import numpy as np

from asyncrl import imports
from asyncrl.errors import RunError
from asyncrl.rl.moments import is_clearly_better

_TIME_SCALES = np.array([1, 4, 16, 64, 256], np.float32)[:, None, None]
_KEPT = 1 - 1 / _TIME_SCALES
_RENEWED = np.sqrt(1 - _KEPT**2)
_MOST_UNEXPLAINED = 0.2
_LONGEST_HOLD = 64
_RECENT_EPISODES = 20
_MOST_HOLDING = 0.5
"""The other episodes keep to single steps, which suit a maze better than long runs do."""


class Noise(Protocol):
    """The random numbers behind a batch's actions: normal if those are continuous, else uniform."""

    def sample(self) -> np.ndarray: ...

    def reset(self, rows: np.ndarray) -> None:
        """`rows` is true where an episode has ended."""


class Pink:
    """Standard normal numbers, which in half of the rows drift at every time scale.

    Such pink noise carries an agent to distant states (Eberhard et al. 2023), but it biases a
    policy gradient. So it is only for rewards that do not point the way, and it lasts only until
    the other rows have clearly scored better.
    """

    def __init__(self, shape: tuple[int, ...], rng: np.random.Generator) -> None:
        self._rng = rng
        self._terms = self._normal((len(_TIME_SCALES), *shape))
        """Autoregressive processes of equal variance, whose sum has a power of about 1 / f."""
        self._drifts = np.arange(shape[0]) < shape[0] / 2
        self._scores = {drifts: deque[float](maxlen=_RECENT_EPISODES) for drifts in (True, False)}
        self._is_needed = True
        self._has_seen_rewards = False

    def note_rewards(self, actions: np.ndarray, rewards: np.ndarray) -> None:
        """Judge from the first [N] steps whether the reward is more than a cost of effort."""
        if self._has_seen_rewards or not len(rewards):
            return
        self._has_seen_rewards = True
        efforts = np.abs(actions.astype(np.float64)).clip(max=1)
        causes = np.column_stack([np.ones(len(actions)), efforts, efforts**2])
        changes = rewards - rewards[0]
        rest = changes - causes @ np.linalg.lstsq(causes, changes)[0]
        self._is_needed = bool(rest.var() <= _MOST_UNEXPLAINED * changes.var())

    def note_score(self, row: int, score: float) -> None:
        if self._is_needed:
            self._scores[bool(self._drifts[row])].append(score)
            self._is_needed = not is_clearly_better(self._scores[False], self._scores[True])
            if len(self._drifts) == 1:  # A single environment alternates between the two noises.
                self._drifts = ~self._drifts

    def sample(self) -> np.ndarray:
        if not self._is_needed:
            return self._normal(self._terms.shape[1:])
        shocks = self._normal(self._terms.shape)
        self._terms = _KEPT * self._terms + _RENEWED * shocks
        pink = self._terms.sum(axis=0) / math.sqrt(len(_TIME_SCALES))
        return np.where(self._drifts[:, None], pink, shocks[0])

    def reset(self, rows: np.ndarray) -> None:
        if self._is_needed and rows.any():
            self._terms[:, rows] = self._normal(self._terms[:, rows].shape)

    def _normal(self, shape: tuple[int, ...]) -> np.ndarray:
        return self._rng.standard_normal(shape, np.float32)


class Held:
    """Uniform numbers for discrete actions, which some episodes keep for many steps at a time.

    Episodes that all tie at the worst score teach nothing. The more of them do, the more hold their
    numbers, and so repeat their random choices and travel further (after Dabney et al. 2021).
    """

    def __init__(self, shape: tuple[int, ...], rng: np.random.Generator) -> None:
        self._rng = rng
        self._numbers = rng.random(shape)
        self._chances = np.ones(shape[0])
        """The probability that each row draws new numbers in a step."""
        self._is_holding = False
        self._worst = np.inf
        self._ties: deque[bool] = deque(maxlen=_RECENT_EPISODES)

    def note_score(self, row: int, score: float) -> None:
        self._ties.append(score == self._worst)
        self._worst = min(self._worst, score)

    def sample(self) -> np.ndarray:
        fresh = self._rng.random(self._numbers.shape)
        if self._is_holding:
            is_due = self._rng.random(len(fresh)) < self._chances
            fresh = np.where(is_due[:, None], fresh, self._numbers)
        self._numbers = fresh
        return fresh

    def reset(self, rows: np.ndarray) -> None:
        if (self._is_holding or True in self._ties) and (count := np.count_nonzero(rows)):
            holds = self._rng.random(count) < _MOST_HOLDING * sum(self._ties) / len(self._ties)
            self._chances[rows] = np.where(holds, _LONGEST_HOLD ** -self._rng.random(count), 1.0)
            self._numbers[rows] = self._rng.random(self._numbers[rows].shape)
            self._is_holding = bool((self._chances < 1).any())


class Paired:
    """For mixed actions, whose distribution samples each of the `parts` by itself."""

    def __init__(self, for_choices: Held, for_amounts: Pink) -> None:
        self.parts = (for_choices, for_amounts)

    def sample(self) -> np.ndarray:
        return np.concatenate([part.sample() for part in self.parts], axis=1)

    def reset(self, rows: np.ndarray) -> None:
        for part in self.parts:
            part.reset(rows)


def parts_of(noise: Noise | None) -> tuple[Noise | None, Noise | None]:
    """That of mixed actions' choices and that of their amounts. Any other noise comes first."""
    return noise.parts if isinstance(noise, Paired) else (noise, None)


class OrnsteinUhlenbeck:
    def __init__(self, shape: tuple[int, ...], rng: np.random.Generator, pull: float) -> None:
        self._drift = np.zeros(shape, np.float32)
        self._rng = rng
        self._kept = 1 - pull

    def sample(self) -> np.ndarray:
        shocks = self._rng.standard_normal(self._drift.shape, np.float32)
        self._drift = self._kept * self._drift + shocks
        return self._drift

    def reset(self, rows: np.ndarray) -> None:
        self._drift[rows] = 0


class CustomNoise:
    """The user's class, whose samples are checked before they reach an environment."""

    def __init__(
        self, path: str, kwargs: dict[str, Any], shape: tuple[int, ...], rng: np.random.Generator
    ) -> None:
        self._path = path
        self._shape = shape
        methods = ("sample", "reset")
        self._noise = imports.instantiate(path, kwargs, "algo.noise_kwargs", methods, shape, rng)

    def sample(self) -> np.ndarray:
        sample = np.asarray(self._noise.sample(), np.float32)
        if sample.shape != self._shape or not np.isfinite(sample).all():
            raise RunError(
                f"{self._path}: sample() should give finite numbers of the shape {self._shape}."
            )
        return sample

    def reset(self, rows: np.ndarray) -> None:
        self._noise.reset(rows)
