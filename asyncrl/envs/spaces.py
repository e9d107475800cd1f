"""What a policy sees and does, and the arrays that stand for it inside asyncrl."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from gymnasium import spaces

from asyncrl.config.presets import Trait
from asyncrl.config.settings import EnvSettings, Images, UnboundedActions
from asyncrl.envs.actions import Actions
from asyncrl.envs.parts import Part, leaves
from asyncrl.envs.portable.simulation import MASK
from asyncrl.errors import InputError

Observations = dict[str, np.ndarray]
"""One array for each part of the observation, however the environment nests them."""
MaskSource = Literal["none", "observation", "info"]

MAX_ELEMENTS = 2**24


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
            part.name("observation"): part
            for part in leaves(self.observation)
            if self.mask != "observation" or part.path[0] != MASK
        }
        if self.mask != "none":
            named[MASK] = Part((MASK,), spaces.MultiBinary(self.actions.options))
        return {k: replace(x, depth=self.depth, images=self.images) for k, x in named.items()}

    @property
    def width(self) -> int:
        """The rows that one environment takes in a batch."""
        return len(self.agents) or 1

    @cached_property
    def actions(self) -> Actions:
        return Actions(self.action, self.unbounded_actions)

    def check_learnable(self) -> None:
        actions = self.actions
        if not actions.size:
            raise InputError(f"the action space {self.action} is empty.")
        if self.mask != "none" and actions.continuous:
            raise InputError("an action mask needs discrete actions, and these are continuous.")
        size = self.depth * sum(spaces.flatdim(part.space) for part in self.parts.values())
        if not size:
            raise InputError("the observation has no part that a network can read, such as a Box.")
        if size > MAX_ELEMENTS:
            raise InputError(f"an observation should hold at most {MAX_ELEMENTS:,} numbers.")
        if len(actions.branches) * int(actions.branches.max(initial=0)) > MAX_ELEMENTS:
            raise InputError(f"the action space {self.action} has too many options.")

    def traits(self) -> list[Trait]:
        """The properties of the problem that choose a preset."""
        traits: dict[Trait, bool] = {
            "pixels": (pixels := any(part.image_axes for part in self.parts.values())),
            "vector": not pixels,
            **self.actions.traits(),
        }
        return [trait for trait, holds in traits.items() if holds]

    def allocate(self, *leading: int) -> Observations:
        return {
            name: np.zeros((*leading, *part.shape), part.dtype) for name, part in self.parts.items()
        }

    def describe(self) -> str:
        parts = ", ".join(_describe(p.space) for name, p in self.parts.items() if name != MASK)
        stack = f", {self.depth} at a time" if self.depth > 1 else ""
        mask = "" if self.mask == "none" else f", masked by the {self.mask}"
        return f"observations {parts}{stack}; actions {_describe(self.action)}{mask}"


def _describe(space: spaces.Space) -> str:
    if isinstance(space, spaces.Box):
        return f"Box{space.shape} {space.dtype}"
    if isinstance(space, spaces.Dict):
        return "{" + ", ".join(f"{key}: {_describe(x)}" for key, x in space.items()) + "}"
    if isinstance(space, spaces.Tuple):
        return f"({', '.join(map(_describe, space.spaces))})"
    return " ".join(str(space).split())


def random_actions(of: Spaces, seen: Observations, rng: np.random.Generator) -> np.ndarray:
    masks = seen.get(MASK)
    newest = masks[:, -1] if masks is not None and of.depth > 1 else masks
    return of.actions.random(newest, len(next(iter(seen.values()))), rng)
