"""The registry of built-in algorithms, and the parts that their presets have in common."""

from dataclasses import dataclass
from functools import cache
from pkgutil import resolve_name
from typing import Any, Literal

from asyncrl.config.settings import AlgoSettings, Integer, Real, Shape, setting

ALGORITHMS = {
    "a3c": "a3c:PRESET",
    "dqn": "dqn:PRESET",
    "acer": "acer:PRESET",
    "impala": "impala:PRESET",
    "ppo": "ppo:PRESET",
    "apex": "dqn:APEX_PRESET",
    "ddpg": "td3:DDPG_PRESET",
    "td3": "td3:PRESET",
    "sac": "sac:PRESET",
}
"""Where in `asyncrl.algorithms` each preset is. Those files load without TensorFlow."""

DEFAULT_ALGORITHM = "a3c"
AUTO = "auto"
"""Given in place of a name, it chooses an algorithm once the environment has been measured."""

Layer = dict[str, Any]
"""Settings from one source, as nested dictionaries. Later layers override earlier ones."""

Trait = Literal[
    "vector",
    "pixels",
    "atari",
    "discrete",
    "branched",
    "continuous",
    "mixed",
    "unbounded",
    "memory",
    "no replay",
    "goals",
    "hindsight",
    "noisy",
]
"""A property of the problem or the run. A preset has a layer for each one that matters to it.

A problem with `goals` can be learned with `hindsight`.
"""


@dataclass(frozen=True)
class Preset:
    """An algorithm's class and settings, what it can do, and its defaults."""

    algorithm: Any
    settings: type[AlgoSettings]
    actions: tuple[Trait, ...]
    """The kinds of action that it can learn."""
    replays: tuple[str, ...]
    """The replays that it can learn from, its default first."""
    topologies: tuple[str, ...]
    """The topologies that it can run in, its default first."""
    layers: dict[str, Layer]
    """Defaults for each `Trait`, applied in order. `envs` is the total over all workers."""
    why_one_topology: str = ""
    why_no_memory: str = ""
    """If set, the algorithm takes no LSTM."""


@cache
def presets() -> dict[str, Preset]:
    return {name: resolve_name(f"asyncrl.algorithms.{x}") for name, x in ALGORITHMS.items()}


ANY_ACTIONS: tuple[Trait, ...] = ("discrete", "branched", "continuous", "mixed", "unbounded")
COMMON: Layer = {
    "env": {"normalize_observations": True, "normalize_rewards": True},
    "algo": {"correlated_noise": True},
}
"""These defaults apply before those of every preset."""
ATARI: Layer = {
    "env": {"clip_rewards": True, "normalize_observations": False, "normalize_rewards": False},
    "algo": {"correlated_noise": False},
    "resources": {"bfloat16": True},
}
LEAN_ATARI: Layer = {
    **ATARI,
    "env": {**ATARI["env"], "frame_size": 68},
    "network": {"motion_gain": 12, "layer_norm": True},
    "optimizer": {"schedule": "late", "final_fraction": 0.05},
}
"""With these, a small network learns as much from a step as a large one does, in half the time.

The strides of `small-cnn` fit this frame size, so it needs no padding. Until the last quarter of a
run, the late schedule gives a slow machine the learning rates of a fast one, step for step.
"""
NO_ENTROPY_BONUS: Layer = {"algo": {"entropy_weight": 0.0}}
"""With NoisyNet, whose noise takes its place (Fortunato et al. 2018, section 3.1)."""
HINDSIGHT: Layer = {"algo": {"n_step": 1}}
"""The actions after the first were not chosen for the new goal, so they say little about it."""
SHARED_CNN: Layer = {"name": "small-cnn", "activation": "relu", "shared": True}


class ActorCriticSettings(AlgoSettings):
    entropy_weight: Real = setting(0.01, ge=0)
    """The weight of the entropy bonus in the loss."""
    value_weight: Real = setting(0.5, ge=0)
    """The weight of the squared value error in the loss."""


class TransitionSettings(AlgoSettings):
    """For algorithms that learn from single transitions, whichever policy collected them."""

    n_step: Integer = setting(3, ge=1, le=100)
    """The most rewards that a return sums before it bootstraps from a value."""
    exploration_schedule: Shape = "linear"
    """How ε or the action noise falls: linear, late, exponential, stepwise or constant."""
    ladder: Real = setting(1.0, ge=1, le=1e9)
    """Also divide the first worker's final ε or noise by this, and later workers' by less."""
