"""Rings of observations, addressed by the step that they were seen at and their environment."""

import numpy as np


class PlainRing:
    """Keeps each observation whole."""

    def __init__(self, rows: int, width: int, example: np.ndarray) -> None:
        self._values = np.zeros((rows, width, *example.shape), example.dtype)

    def begin(self, start: int, envs: slice, observations: np.ndarray) -> None:
        """Before writing [B, ...] observations that follow no others."""

    def write(self, start: int, envs: slice, observations: np.ndarray) -> None:
        times = np.arange(start, start + len(observations))
        self._values[times % len(self._values), envs] = observations

    def read(self, times: np.ndarray, envs: np.ndarray) -> np.ndarray:
        return self._values[times % len(self._values), envs]


class StackRing:
    """Keeps each frame of [depth, ...] stacks once, though `depth` observations show it.

    A stack is the one before it moved on by a frame, or else starts anew: after blank frames, as in
    Atari games, or after copies of its first.
    """

    def __init__(self, rows: int, width: int, example: np.ndarray) -> None:
        self._depth, *frame_shape = example.shape
        self._frames = np.zeros((rows + self._depth - 1, width, *frame_shape), example.dtype)
        self._blank = np.zeros((rows, width, self._depth), bool)
        self._repeated = np.zeros((rows, width, self._depth - 1), bool)

    def begin(self, start: int, envs: slice, stacks: np.ndarray) -> None:
        """Their older frames take the place of the `depth` - 1 steps before."""
        times = np.arange(start + 1 - self._depth, start)
        self._frames[times % len(self._frames), envs] = stacks[:, :-1].swapaxes(0, 1)

    def write(self, start: int, envs: slice, stacks: np.ndarray) -> None:
        times = np.arange(start, start + len(stacks))
        self._frames[times % len(self._frames), envs] = stacks[:, :, -1]
        flat, rows = stacks.reshape(*stacks.shape[:3], -1), times % len(self._blank)
        self._blank[rows, envs] = ~flat.any(axis=-1)
        self._repeated[rows, envs] = (flat[:, :, :-1] == flat[:, :, 1:]).all(axis=-1)

    def read(self, times: np.ndarray, envs: np.ndarray) -> np.ndarray:
        frame_times = times[:, None] + np.arange(1 - self._depth, 1)
        stacks = self._frames[frame_times % len(self._frames), envs[:, None]]
        rows = times % len(self._blank)
        stacks[self._blank[rows, envs]] = 0
        for age, repeated in reversed(list(enumerate(self._repeated[rows, envs].T))):
            stacks[repeated, age] = stacks[repeated, age + 1]
        return stacks
