"""ACER's settings."""

from asyncrl.config.presets.preset import (
    ATARI,
    NO_ENTROPY_BONUS,
    SHARED_CNN,
    ActorCriticSettings,
    Preset,
)
from asyncrl.config.settings import Fraction, Real, setting


class ACERSettings(ActorCriticSettings):
    retrace_lambda: Fraction = setting(1.0, "λ of Retrace")
    truncation: Real = setting(10.0, "c, the largest importance weight of the policy", gt=0)
    trust_region: Real | None = setting(1.0, "δ, the bound on a step from the average policy", ge=0)
    average_rate: Real = setting(0.01, "the average policy's share of each update", gt=0, le=1)


ACER = Preset(
    implementation="asyncrl.algorithms.acer:ACER",
    settings=ACERSettings,
    actions=("discrete",),
    replays=("uniform", "prioritized", "none"),
    topologies=("workers", "central"),
    layers={
        "vector": {
            "envs": 32,
            "steps": 500_000,
            "best_episodes": 20,
            "algo": {"entropy_weight": 0.001},
            "replay": {"capacity": 20_000, "batch_size": 256, "ratio": 2.0},
        },
        "pixels": {
            "envs": 16,
            "steps": 10_000_000,
            "algo": {"rollout_length": 20},
            "network": SHARED_CNN,
            "optimizer": {"learning_rate": 6e-4, "final_fraction": 0.3},
            "replay": {"capacity": 50_000, "warmup": 10_000, "batch_size": 160, "ratio": 1.0},
        },
        "atari": ATARI,
        "noisy": NO_ENTROPY_BONUS,
    },
)
