"""Exploration noise that goes on from step to step."""

from typing import Any, Protocol

import numpy as np

from asyncrl import imports
from asyncrl.errors import RunError


class Noise(Protocol):
    """In place of independent normal numbers, for a batch of continuous actions."""

    def sample(self) -> np.ndarray: ...

    def reset(self, rows: np.ndarray) -> None:
        """`rows` is true where an episode has ended."""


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


class OwnNoise:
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
            raise RunError(f"{self._path}: sample() should give {self._shape} finite numbers.")
        return sample

    def reset(self, rows: np.ndarray) -> None:
        self._noise.reset(rows)
