"""From a policy's continuous action, whose numbers are near 1 in size, to the environment's."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box

from asyncrl.config.settings import UnboundedActions
from asyncrl.envs.parts import centre_and_radius, is_bounded

_WIDEST_RANGE = 1e12
"""Bounds further apart stand for "unbounded". Actions in watts or cents do span millions."""
_LARGEST_EXPONENT = 30.0


class ActionScale:
    """Each dimension is `centre + linear * x + rising * exp(x) + falling * exp(-x)`.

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
        """Of [N, dimensions] numbers. With `keras.ops`, of a tensor."""
        action = x * self.linear.astype(dtype, copy=False) + self.centre.astype(dtype, copy=False)
        if not self._is_curved:
            return action
        power = ops.exp(ops.clip(x, -_LARGEST_EXPONENT, _LARGEST_EXPONENT))
        rising, falling = self.rising.astype(dtype), self.falling.astype(dtype)
        return action + power * rising + ops.reciprocal(power) * falling
