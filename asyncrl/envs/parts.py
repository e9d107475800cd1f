"""The leaves of a space. Each leaf of an observation is one array inside asyncrl."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from gymnasium import spaces

from asyncrl.config.settings import Images

Path = tuple[str | int, ...]
Kind = Literal["choices", "numbers", "grid", "picture"]

_SMALLEST_GRID = 8
SMALLEST_PICTURE = 36
"""A smaller array of bytes may as well hold codes, as the maps of grid worlds do."""
_WIDEST_RANGE = 1e6
"""Bounds further apart than this stand for "unbounded", as the largest float often does."""
_SLACK = 1e-5
"""The rounding error that is allowed beyond a bound, as a share of that bound."""


@dataclass(frozen=True)
class Part:
    path: Path
    space: spaces.Space
    depth: int = 1
    """How many observations are stacked, oldest first. At a depth of 1 there is no extra axis."""
    images: Images = "auto"

    @property
    def shape(self) -> tuple[int, ...]:
        single = self.space.shape or ()
        return single if self.depth == 1 else (self.depth, *single)

    @cached_property
    def box(self) -> spaces.Box | None:
        """The range of the values, or None for a Discrete or MultiDiscrete space."""
        if isinstance(self.space, spaces.MultiBinary):
            return spaces.Box(0, 1, self.space.shape, np.uint8)
        return self.space if isinstance(self.space, spaces.Box) else None

    @cached_property
    def dtype(self) -> type[np.generic]:
        """Numbers stay in float64 until they are standardized, so that none is rounded."""
        if self.box is None:
            return np.int64
        if self.box.dtype == np.uint8:
            return np.uint8
        fits = self.kind == "grid" and np.can_cast(self.box.dtype, np.float32)
        return np.float32 if fits or self.kind == "picture" else np.float64

    @cached_property
    def has_bounds(self) -> bool:
        return self.box is not None and bool(is_bounded(self.box, _WIDEST_RANGE).all())

    @cached_property
    def kind(self) -> Kind:
        """Grids and pictures go through convolutions. Only a picture may lose any detail."""
        if self.box is None:
            return "choices"
        if self._height_axis is None or self.images == "none":
            return "numbers"
        if self.images != "auto":
            return "picture" if self.images == "pictures" else "grid"
        is_large = min(self.box.shape[self._height_axis :][:2]) >= SMALLEST_PICTURE
        is_bytes = (
            self.box.dtype == np.uint8 and not self.box.low.any() and self.box.high.min() == 255
        )
        if is_large and is_bytes:
            return "picture"
        return "grid" if is_large or self.has_bounds else "numbers"

    @property
    def is_table(self) -> bool:
        """Whether the part is read as plain numbers, though it has the shape of an image."""
        return self.kind == "numbers" and self._height_axis is not None

    @property
    def image_axes(self) -> tuple[int, int] | None:
        """The height and width axes of a grid or a picture. Any others hold channels or frames."""
        if self._height_axis is None or self.kind == "numbers":
            return None
        height = self._height_axis + (self.depth > 1)
        return height, height + 1

    @cached_property
    def _height_axis(self) -> int | None:
        """The height axis of one observation, or None if its shape is not that of an image."""
        shape = self.space.shape or ()
        if self.box is None:
            return None
        if len(shape) == 2 and self.box.dtype == np.uint8:
            height = 0
        elif len(shape) in (3, 4):
            first, middle, last = shape[-3:]
            has_channels_first = first != middle and (middle == last or first < last)
            height = len(shape) - 3 + has_channels_first
        else:
            return None
        return height if min(shape[height : height + 2]) >= _SMALLEST_GRID else None

    @cached_property
    def limits(self) -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest values that are within the space."""
        if self.box is None:
            first, sizes = (x.reshape(self.space.shape or ()) for x in choices_of(self.space))
            return first, first + sizes - 1
        low, high = self.box.low, self.box.high
        if self.dtype is np.uint8:
            return low, high
        largest = np.finfo(np.float32).max
        low, high = (end.astype(np.float64).clip(-largest, largest) for end in (low, high))
        ends = (low - _SLACK * (1 + abs(low)), high + _SLACK * (1 + abs(high)))
        low, high = (end.clip(-largest, largest).astype(np.float32) for end in ends)
        return low, high

    @cached_property
    def takes_any_value(self) -> bool:
        low, high = self.limits
        return self.dtype is np.uint8 and not low.any() and bool((high == 255).all())

    def name(self, root: str) -> str:
        """As the user would write it, such as `observation['arm'][0]`."""
        return root + "".join(f"[{key!r}]" for key in self.path)

    def pick(self, observation: Any) -> Any:
        for key in self.path:
            observation = observation[key]
        return observation


def leaves(space: spaces.Space, path: Path = ()) -> list[Part]:
    if isinstance(space, spaces.Dict):
        return [part for key in sorted(space.spaces) for part in leaves(space[key], (*path, key))]
    if isinstance(space, spaces.Tuple):
        return [part for i, item in enumerate(space.spaces) for part in leaves(item, (*path, i))]
    return [Part(path, space)] if math.prod(space.shape or ()) else []


def nested(space: spaces.Space, leaf: Callable[[Path, Any], Any], path: Path = ()) -> Any:
    """Dictionaries and tuples as in the space, around what `leaf` gives for each path and space."""
    if isinstance(space, spaces.Dict):
        return {key: nested(item, leaf, (*path, key)) for key, item in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(nested(item, leaf, (*path, i)) for i, item in enumerate(space.spaces))
    return leaf(path, space)


def choices_of(space: spaces.Space) -> tuple[np.ndarray, np.ndarray]:
    """The first value and the number of values of each element of a discrete space, flat."""
    if isinstance(space, spaces.MultiBinary):
        size = math.prod(space.shape)
        return np.zeros(size, np.int64), np.full(size, 2)
    assert isinstance(space, spaces.Discrete | spaces.MultiDiscrete)
    return np.ravel(space.start), np.ravel(
        space.n if isinstance(space, spaces.Discrete) else space.nvec
    )


def centre_and_radius(
    box: spaces.Box, widest: float = _WIDEST_RANGE
) -> tuple[np.ndarray, np.ndarray]:
    """The middle and half the width of each dimension; 0 and 1 where it is unbounded."""
    bounded = is_bounded(box, widest)
    low = np.where(bounded, box.low.astype(np.float64), -1.0)
    high = np.where(bounded, box.high.astype(np.float64), 1.0)
    return (low + high) / 2, np.where(high > low, (high - low) / 2, 1.0)


def is_bounded(box: spaces.Box, widest: float) -> np.ndarray:
    return box.high.astype(np.float64) / 2 - box.low.astype(np.float64) / 2 < widest / 2
