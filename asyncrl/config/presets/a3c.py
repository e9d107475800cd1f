"""A3C's settings."""

from asyncrl.config.presets.preset import (
    ANY_ACTIONS,
    ATARI,
    NO_ENTROPY_BONUS,
    SHARED_CNN,
    ActorCriticSettings,
    Preset,
)
from asyncrl.config.settings import Fraction, setting


class A3CSettings(ActorCriticSettings):
    gae_lambda: Fraction = setting(0.95, "λ of generalized advantage estimation")
    normalize_advantages: bool = setting(False, "standardize the advantages of each batch")


A3C = Preset(
    implementation="asyncrl.algorithms.a3c:A3C",
    settings=A3CSettings,
    actions=ANY_ACTIONS,
    replays=("none",),
    topologies=("workers",),
    why_one_topology="it has no correction for the lag of a queue, as impala and ppo have",
    layers={
        "vector": {
            "envs": 64,
            "steps": 1_000_000,
            "best_episodes": 20,
            "algo": {"entropy_weight": 0.001},
            "optimizer": {"staleness_tolerance": 4.0},
        },
        "continuous": {
            "envs": 32,
            "steps": 2_000_000,
            # An entropy bonus would keep the policy wide wherever the advantages are small.
            "algo": {"normalize_advantages": True, "entropy_weight": 0.0},
            "network": {"activation": "relu"},
            "optimizer": {"learning_rate": 2e-3},
        },
        "pixels": {
            "envs": 32,
            "steps": 10_000_000,
            "algo": {"rollout_length": 20, "normalize_advantages": False},
            "network": SHARED_CNN,
            "optimizer": {"learning_rate": 6e-4, "final_fraction": 0.3},
        },
        "atari": ATARI,
        "noisy": NO_ENTROPY_BONUS,
    },
)
