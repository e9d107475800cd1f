"""Rings of observations, addressed by the step that they were seen at and their environment."""

import numpy as np


class PlainRing:
    """Keeps each observation whole."""

    def __init__(self, rows: int, example: np.ndarray) -> None:
        self._values = np.zeros((rows, *example.shape), example.dtype)

    def write(self, start: int, observations: np.ndarray) -> None:
        times = np.arange(start, start + len(observations))
        self._values[times % len(self._values)] = observations

    def read(self, times: np.ndarray, envs: np.ndarray) -> np.ndarray:
        return self._values[times % len(self._values), envs]


class StackRing:
    """Keeps each frame of [B, depth, ...] stacks once, though `depth` observations show it.

    A stack is the one before it moved on by a frame, or else starts anew with blank frames.
    """

    def __init__(self, rows: int, example: np.ndarray) -> None:
        width, self._depth, *frame_shape = example.shape
        self._frames = np.zeros((rows + self._depth - 1, width, *frame_shape), example.dtype)
        self._blank = np.zeros((rows, width, self._depth), bool)

    def write(self, start: int, stacks: np.ndarray) -> None:
        if start == 0:
            self._frames[np.arange(1 - self._depth, 0)] = stacks[0, :, :-1].swapaxes(0, 1)
        times = np.arange(start, start + len(stacks))
        self._frames[times % len(self._frames)] = stacks[:, :, -1]
        self._blank[times % len(self._blank)] = ~stacks.reshape(*stacks.shape[:3], -1).any(axis=-1)

    def read(self, times: np.ndarray, envs: np.ndarray) -> np.ndarray:
        frame_times = times[:, None] + np.arange(1 - self._depth, 1)
        stacks = self._frames[frame_times % len(self._frames), envs[:, None]]
        stacks[self._blank[times % len(self._blank), envs]] = 0
        return stacks
