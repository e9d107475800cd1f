"""What a policy sees and does, and the arrays that stand for it inside asyncrl."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from gymnasium import spaces
from gymnasium.spaces import Box

from asyncrl.config.presets import Trait
from asyncrl.config.settings import EnvSettings, Images, UnboundedActions
from asyncrl.envs.parts import Part, centre_and_radius, choices_of, is_bounded, leaves
from asyncrl.envs.portable.simulation import MASK
from asyncrl.errors import InputError

Observations = dict[str, np.ndarray]
"""One array for each part of the observation, however the environment nests them."""
MaskSource = Literal["none", "observation", "info"]

MAX_ELEMENTS = 2**24
_ACTIONS = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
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


@dataclass(frozen=True)
class Spaces:
    observation: spaces.Space
    action: spaces.Space
    mask: MaskSource = "none"
    """Where the action mask comes from. A mask is stored as the observation's last part."""
    depth: int = 1
    """How many observations the network sees at once."""
    agents: tuple[str, ...] = ()
    """The agents that have these spaces, in an environment with several agents."""
    images: Images = "auto"
    unbounded_actions: UnboundedActions = "exponential"

    def read_as(self, settings: EnvSettings) -> "Spaces":
        return replace(self, images=settings.images, unbounded_actions=settings.unbounded_actions)

    @cached_property
    def parts(self) -> dict[str, Part]:
        named = {
            "observation" + "".join(f"[{key!r}]" for key in part.path): part
            for part in leaves(self.observation)
            if self.mask != "observation" or part.path[0] != MASK
        }
        if self.mask != "none":
            named[MASK] = Part((MASK,), spaces.MultiBinary(self.action_size))
        return {k: replace(x, depth=self.depth, images=self.images) for k, x in named.items()}

    @property
    def width(self) -> int:
        """The rows that one environment takes in a batch."""
        return len(self.agents) or 1

    @property
    def continuous(self) -> bool:
        return isinstance(self.action, spaces.Box)

    @property
    def branched(self) -> bool:
        """Whether an action is several choices at once."""
        return isinstance(self.action, spaces.MultiDiscrete | spaces.MultiBinary)

    @cached_property
    def branches(self) -> np.ndarray:
        """How many options each of a discrete action's choices has."""
        return choices_of(self.action)[1]

    @cached_property
    def action_size(self) -> int:
        """The number of options of all choices together, or of continuous dimensions."""
        return spaces.flatdim(self.action) if self.continuous else int(self.branches.sum())

    def check_learnable(self) -> None:
        if not isinstance(self.action, _ACTIONS) or not self.action_size:
            raise InputError(
                f"actions should be Box, Discrete, MultiDiscrete or MultiBinary, not {self.action}."
            )
        if self.mask != "none" and self.continuous:
            raise InputError("an action mask needs discrete actions, and these are continuous.")
        size = self.depth * sum(spaces.flatdim(part.space) for part in self.parts.values())
        if not size:
            raise InputError("the observation has no part that a network can read, such as a Box.")
        if size > MAX_ELEMENTS:
            raise InputError(f"an observation should hold at most {MAX_ELEMENTS:,} numbers.")
        if self.branched and len(self.branches) * int(self.branches.max()) > MAX_ELEMENTS:
            raise InputError(f"the action space {self.action} has too many options.")

    def traits(self) -> list[Trait]:
        """The properties of the problem that choose a preset."""
        traits: dict[Trait, bool] = {
            "pixels": (pixels := any(part.image_axes for part in self.parts.values())),
            "vector": not pixels,
            "continuous": self.continuous,
            "discrete": not self.continuous,
            "branched": self.branched,
            "unbounded": not self.bounded_actions.all(),
        }
        return [trait for trait, holds in traits.items() if holds]

    def allocate(self, *leading: int) -> Observations:
        return {
            name: np.zeros((*leading, *part.shape), part.dtype) for name, part in self.parts.items()
        }

    def allocate_actions(self, *leading: int) -> np.ndarray:
        if self.continuous:
            return np.zeros((*leading, self.action_size), np.float32)
        return np.zeros((*leading, len(self.branches)) if self.branched else leading, np.int64)

    def to_env_actions(self, actions: np.ndarray, as_array: bool = False) -> Any:
        """Map a batch of the policy's actions to what the environment takes.

        A policy counts choices from 0, and sees a bounded dimension as [-1, 1].
        """
        space = self.action
        if isinstance(space, spaces.Discrete):
            chosen = actions + int(space.start)
            is_plain = space.dtype == np.int64 and not as_array
            return chosen.tolist() if is_plain else chosen.astype(space.dtype, copy=False)
        shape = (-1, *(space.shape or ()))
        if not isinstance(space, spaces.Box):
            return (actions + choices_of(space)[0]).reshape(shape).astype(space.dtype)
        scaled = self.action_scale.stretch(actions).reshape(shape)
        scaled = scaled if space.dtype.kind == "f" else np.rint(scaled)
        return np.minimum(np.maximum(scaled, space.low), space.high).astype(space.dtype)

    @cached_property
    def action_scale(self) -> ActionScale:
        assert isinstance(self.action, spaces.Box)
        return ActionScale(self.action, self.unbounded_actions)

    @property
    def bounded_actions(self) -> np.ndarray:
        """Which of the action's dimensions have both bounds."""
        return self.action_scale.bounded if self.continuous else np.ones(1, bool)

    def describe(self) -> str:
        parts = ", ".join(_describe(p.space) for name, p in self.parts.items() if name != MASK)
        stack = f", {self.depth} at a time" if self.depth > 1 else ""
        mask = "" if self.mask == "none" else f", masked by the {self.mask}"
        return f"observations {parts}{stack}; actions {_describe(self.action)}{mask}"


def _describe(space: spaces.Space) -> str:
    if isinstance(space, spaces.Box):
        return f"Box{space.shape} {space.dtype}"
    return " ".join(str(space).split())


def random_actions(of: Spaces, seen: Observations, rng: np.random.Generator) -> np.ndarray:
    draws = rng.random((len(next(iter(seen.values()))), of.action_size))
    if of.continuous:
        return 2 * draws - 1
    if MASK in seen:
        draws += seen[MASK][:, -1] if of.depth > 1 else seen[MASK]
    if not of.branched:
        return draws.argmax(axis=1)
    choices = np.split(draws, np.cumsum(of.branches)[:-1], axis=1)
    return np.stack([options.argmax(axis=1) for options in choices], axis=1)
