"""IMPALA's settings."""

from asyncrl.config.presets.preset import (
    ANY_ACTIONS,
    ATARI,
    NO_ENTROPY_BONUS,
    SHARED_CNN,
    ActorCriticSettings,
    Preset,
)
from asyncrl.config.settings import Fraction, Real, setting


class IMPALASettings(ActorCriticSettings):
    vtrace_lambda: Fraction = setting(0.95, "λ of V-trace")
    rho_clip: Real = setting(1.0, "the largest importance weight on an error", gt=0)
    trace_clip: Real = setting(1.0, "the largest importance weight in a trace", gt=0)


IMPALA = Preset(
    implementation="asyncrl.algorithms.impala:IMPALA",
    settings=IMPALASettings,
    actions=ANY_ACTIONS,
    replays=("none", "uniform", "prioritized"),
    topologies=("central", "workers"),
    layers={
        "vector": {
            "envs": 32,
            "steps": 1_000_000,
            "best_episodes": 20,
            "algo": {"entropy_weight": 0.001},
            "replay": {"capacity": 10_000, "batch_size": 256, "ratio": 1.0},
        },
        "continuous": {
            "steps": 2_000_000,
            "algo": {"entropy_weight": 0.0},
            "network": {"activation": "relu"},
            "optimizer": {"learning_rate": 2e-3},
        },
        "pixels": {
            "envs": 16,
            "steps": 10_000_000,
            "algo": {"rollout_length": 20},
            "network": SHARED_CNN,
            "optimizer": {"learning_rate": 6e-4, "final_fraction": 0.3},
            "replay": {"capacity": 20_000, "batch_size": 160, "ratio": 1.0},
        },
        "atari": ATARI,
        "noisy": NO_ENTROPY_BONUS,
    },
)
