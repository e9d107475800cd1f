"""Between an environment's actions and a policy's, which are one flat array however they nest."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.spaces import Box

from asyncrl.config.presets import Trait
from asyncrl.config.settings import UnboundedActions
from asyncrl.envs.parts import Path, centre_and_radius, choices_of, is_bounded, leaves, nested

_WIDEST_RANGE = 1e12
"""Bounds further apart stand for "unbounded". Actions in watts or cents do span millions."""
_LARGEST_EXPONENT = 30.0


class ActionScale:
    """Maps a policy's continuous action, whose numbers are near 1 in size, to the environment's.

    Each dimension is `centre + linear * x + rising * exp(x) + falling * exp(-x)`.

    With two bounds, -1 and 1 are those. With one, the distance from it is exponential in x. With
    none, the action is sinh(x). So a policy can reach any order of magnitude in a few steps.
    """

    def __init__(self, box: Box, unbounded: UnboundedActions) -> None:
        self.bounded = is_bounded(box, _WIDEST_RANGE).ravel()
        centre, radius = (x.ravel() for x in centre_and_radius(box, _WIDEST_RANGE))
        low, high = (x.ravel().astype(np.float64) for x in (box.low, box.high))
        curved = ~self.bounded & (unbounded == "exponential")
        above = curved & (np.abs(low) < _WIDEST_RANGE / 2)
        below = curved & (np.abs(high) < _WIDEST_RANGE / 2)
        self.centre = np.select([above, below], [low, high], centre)
        unit = np.where(self.centre == 0, 1.0, np.abs(self.centre))
        self.linear = np.where(curved, 0.0, radius)
        self.rising = np.select([above, below, curved], [unit, 0.0, 0.5], 0.0)
        self.falling = np.select([above, below, curved], [0.0, -unit, -0.5], 0.0)
        self._is_curved = bool(curved.any())

    def stretch(self, x: Any, ops: Any = np, dtype: Any = np.float64) -> Any:
        """Map [N, dimensions] actions. With `keras.ops`, they can be a tensor."""
        action = x * self.linear.astype(dtype, copy=False) + self.centre.astype(dtype, copy=False)
        if not self._is_curved:
            return action
        power = ops.exp(ops.clip(x, -_LARGEST_EXPONENT, _LARGEST_EXPONENT))
        rising, falling = self.rising.astype(dtype), self.falling.astype(dtype)
        return action + power * rising + ops.reciprocal(power) * falling


class Actions:
    """A policy's action holds the choices of all the discrete parts, and then all the amounts.

    It counts a choice's options from 0, and sees a bounded amount as [-1, 1].
    """

    def __init__(self, space: spaces.Space, unbounded: UnboundedActions) -> None:
        self.space, self.parts = space, leaves(space)
        self.columns: dict[Path, slice] = {}
        """Where each part is among the choices, or else among the amounts."""
        sizes, lows, highs = list[int](), list[float](), list[float]()
        for part in self.parts:
            if isinstance(part.space, Box):
                self.columns[part.path] = slice(len(lows), len(lows) + part.space.low.size)
                lows += part.space.low.ravel().tolist()
                highs += part.space.high.ravel().tolist()
            else:
                own = choices_of(part.space)[1].tolist()
                self.columns[part.path] = slice(len(sizes), len(sizes) + len(own))
                sizes += own
        self.branches = np.array(sizes, np.int64)
        """How many options each choice has."""
        self.options, self.amounts = sum(sizes), len(lows)
        self.size = self.options + self.amounts
        self.continuous, self.mixed = not sizes, bool(sizes and lows)
        self.branched = bool(sizes) and not isinstance(space, spaces.Discrete)
        """Whether the choices have an axis of their own."""
        self.is_nested = isinstance(space, spaces.Dict | spaces.Tuple)
        low, high = np.array([lows, highs], np.float64)
        self.scale = ActionScale(Box(low, high, dtype=np.float64), unbounded)
        self.bounded = self.scale.bounded
        """Which of the amounts have both bounds."""

    def traits(self) -> dict[Trait, bool]:
        return {
            "continuous": self.amounts > 0,
            "discrete": self.options > 0,
            "branched": self.branched,
            "mixed": self.mixed,
            "unbounded": not self.bounded.all(),
        }

    def allocate(self, *leading: int) -> np.ndarray:
        if self.amounts:
            return np.zeros((*leading, len(self.branches) + self.amounts), np.float32)
        return np.zeros((*leading, len(self.branches)) if self.branched else leading, np.int64)

    def for_env(self, actions: np.ndarray) -> Any:
        """A sequence with the environment's action for each of the policy's."""
        return _rows(self.space, self.for_vector_env(actions), len(actions))

    def for_vector_env(self, actions: np.ndarray) -> Any:
        """The same as one batch, which has an array for each part."""
        if not self.is_nested:
            return _part(self.space, self.scale.stretch(actions) if self.amounts else actions)
        choices, amounts = np.split(actions, [len(self.branches)], axis=1)
        choices, amounts = choices.astype(np.int64), self.scale.stretch(amounts)

        def part(path: Path, space: spaces.Space) -> np.ndarray:
            values = amounts if isinstance(space, Box) else choices
            return _part(space, values[:, self.columns.get(path, slice(0))])

        return nested(self.space, part)

    def random(self, masks: np.ndarray | None, rows: int, rng: np.random.Generator) -> np.ndarray:
        draws, amounts = np.split(rng.random((rows, self.size)), [self.options], axis=1)
        if self.continuous:
            return 2 * amounts - 1
        draws = draws if masks is None else draws + masks
        if not self.branched:
            return draws.argmax(axis=1)
        choices = [x.argmax(axis=1) for x in np.split(draws, np.cumsum(self.branches)[:-1], 1)]
        return np.column_stack([*choices, *(2 * amounts.T - 1)])


def _part(space: spaces.Space, values: np.ndarray) -> np.ndarray:
    """From choices that count from 0, or from amounts that have been stretched."""
    values = values.reshape(len(values), *(space.shape or ()))
    if isinstance(space, Box):
        values = values if space.dtype.kind == "f" else np.rint(values)
        return np.minimum(np.maximum(values, space.low), space.high).astype(space.dtype)
    return (values + getattr(space, "start", 0)).astype(space.dtype, copy=False)


def _rows(space: spaces.Space, batch: Any, count: int) -> Any:
    if isinstance(batch, np.ndarray):
        is_plain = isinstance(space, spaces.Discrete) and space.dtype == np.int64
        return batch.tolist() if is_plain else batch
    assert isinstance(space, spaces.Dict | spaces.Tuple)
    keys: Any = list(batch) if isinstance(batch, dict) else range(len(batch))
    parts = {key: _rows(space[key], batch[key], count) for key in keys}
    rows = [{key: part[row] for key, part in parts.items()} for row in range(count)]
    return rows if isinstance(batch, dict) else [tuple(row.values()) for row in rows]


def flat_mask(space: spaces.Space, mask: Any) -> np.ndarray:
    """One number for each option. It raises `TypeError` or `ValueError` if the mask cannot be read.

    A mask may nest as the space does, with None or no key for a part that it does not restrict.
    """
    if mask is None:
        return np.ones(_options_in(space), np.float32)
    pairs: list[tuple[spaces.Space, Any]] | None = None
    if isinstance(mask, Mapping) and isinstance(space, spaces.Dict):
        if not mask.keys() <= space.spaces.keys():
            raise ValueError("it has an unknown key")
        pairs = [(space[key], mask.get(key)) for key in sorted(space.spaces)]
    elif isinstance(mask, tuple | list) and isinstance(space, spaces.Tuple):
        pairs = list(zip(space.spaces, mask, strict=False))
        if len(mask) != len(space) or any(x is not None for of, x in pairs if not _options_in(of)):
            pairs = None
    if pairs is not None:
        return np.concatenate([flat_mask(*pair) for pair in pairs] or [np.zeros(0)])
    flags = _flatten(mask)
    if len(flags) != _options_in(space) or needs_keys(space):
        raise ValueError("it does not fit")
    return flags


def needs_keys(space: spaces.Space) -> bool:
    """Whether a flat mask would depend on the order of a dictionary's keys, which may differ."""
    if isinstance(space, spaces.Dict):
        items = list(space.values())
        return sum(_options_in(x) > 0 for x in items) > 1 or any(map(needs_keys, items))
    return isinstance(space, spaces.Tuple) and any(map(needs_keys, space.spaces))


def _options_in(space: spaces.Space) -> int:
    if isinstance(space, spaces.Discrete):  # The most common case, in each step.
        return int(space.n)
    discrete = (x.space for x in leaves(space) if not isinstance(x.space, Box))
    return sum(int(choices_of(x)[1].sum()) for x in discrete)


def _flatten(mask: Any) -> np.ndarray:
    """A list of arrays has one array for each choice."""
    if isinstance(mask, tuple | list) and mask and not np.isscalar(mask[0]):
        return np.concatenate([_flatten(item) for item in mask])
    return np.asarray(mask, np.float32).ravel()
