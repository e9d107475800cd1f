"""The observations of a replay's storage, by their step and their environment."""

import numpy as np


class PlainRing:
    """Keeps each observation whole, addressed by its step and its environment."""

    def __init__(self, rows: int, width: int, example: np.ndarray) -> None:
        self._values = np.zeros((rows, width, *example.shape), example.dtype)

    def begin(self, start: int, envs: slice, observations: np.ndarray) -> None:
        """Prepare to write [B, ...] observations that do not continue earlier ones."""

    def write(self, start: int, envs: slice, observations: np.ndarray) -> None:
        times = np.arange(start, start + len(observations))
        self._values[times % len(self._values), envs] = observations

    def read(self, times: np.ndarray, envs: np.ndarray) -> np.ndarray:
        rows, width, *shape = self._values.shape
        return self._values.reshape(-1, *shape).take(times % rows * width + envs, axis=0)


class StackRing:
    """Keeps each frame of [depth, ...] stacks once, though `depth` observations show it.

    A stack is the previous stack shifted by one frame, unless an episode begins. Then its older
    frames are blank, as in Atari games, or copies of the first frame.
    """

    def __init__(self, rows: int, width: int, example: np.ndarray) -> None:
        self._depth, *frame_shape = example.shape
        self._frames = np.zeros((rows + self._depth - 1, width, *frame_shape), example.dtype)
        self._blank = np.zeros((rows, width, self._depth), bool)
        self._repeated = np.zeros((rows, width, self._depth - 1), bool)

    def begin(self, start: int, envs: slice, stacks: np.ndarray) -> None:
        """The older frames of these stacks take the place of the `depth` - 1 steps before."""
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
