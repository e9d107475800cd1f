"""What a preset is made of, and the parts that several have in common."""

import importlib
from dataclasses import dataclass
from typing import Any, Literal

from asyncrl.config.settings import AlgoSettings, Integer, Real, Shape, setting

Layer = dict[str, Any]
"""Settings from one source, as nested dictionaries. Later layers override earlier ones."""

Trait = Literal[
    "vector",
    "pixels",
    "atari",
    "discrete",
    "branched",
    "continuous",
    "unbounded",
    "memory",
    "no replay",
    "noisy",
]
"""A property of the problem or the run. A preset has a layer for each one that matters to it."""


@dataclass(frozen=True)
class Preset:
    """What can be known about an algorithm without importing TensorFlow."""

    implementation: str
    settings: type[AlgoSettings]
    actions: tuple[Trait, ...]
    """The kinds that it can learn."""
    replays: tuple[str, ...]
    """Those that it can learn from, its default first."""
    topologies: tuple[str, ...]
    """The same."""
    layers: dict[Trait, Layer]
    """Applied in this order. `envs` is how many environments to spread over the workers."""
    why_one_topology: str = ""
    with_memory: str | None = None
    """Its implementation for `--lstm`, if that is another."""
    why_no_memory: str = ""

    def load(self, memory: bool = False) -> Any:
        module, _, name = ((memory and self.with_memory) or self.implementation).partition(":")
        return getattr(importlib.import_module(module), name)


ANY_ACTIONS: tuple[Trait, ...] = ("discrete", "branched", "continuous", "unbounded")
COMMON: Layer = {
    "env": {"normalize_observations": True, "normalize_rewards": True},
    "algo": {"correlated_noise": True},
}
"""It lies under every preset."""
ATARI: Layer = {
    "env": {"clip_rewards": True, "normalize_observations": False, "normalize_rewards": False},
    "algo": {"correlated_noise": False},
    "resources": {"bfloat16": True},
}
NO_ENTROPY_BONUS: Layer = {"algo": {"entropy_weight": 0.0}}
"""With NoisyNet, whose noise takes its place (Fortunato et al. 2018, section 3.1)."""
SHARED_CNN: Layer = {"name": "small-cnn", "activation": "relu", "shared": True}


class ActorCriticSettings(AlgoSettings):
    entropy_weight: Real = setting(0.01, "weight of the entropy bonus", ge=0)
    value_weight: Real = setting(0.5, "weight of the squared value error", ge=0)


class TransitionSettings(AlgoSettings):
    """Of the algorithms that learn from single transitions, whatever policy made them."""

    n_step: Integer = setting(3, "most rewards in a return before it bootstraps", ge=1, le=100)
    exploration_schedule: Shape = setting("linear", "of ε or the noise, from its start to its end")
    ladder: Real = setting(
        1.0, "the first worker explores this many times less than the last", ge=1, le=1e9
    )
