"""PPO's settings."""

from asyncrl.config.presets.preset import (
    ANY_ACTIONS,
    ATARI,
    NO_ENTROPY_BONUS,
    SHARED_CNN,
    ActorCriticSettings,
    Preset,
)
from asyncrl.config.settings import Fraction, Integer, Real, setting


class PPOSettings(ActorCriticSettings):
    gae_lambda: Fraction = setting(0.95, "λ of generalized advantage estimation")
    normalize_advantages: bool = setting(True, "standardize the advantages of each batch")
    clip: Real = setting(0.2, "ε, how far a probability ratio may pay off from 1", gt=0)
    batch_size: Integer | None = setting(
        None, "The steps in a batch, from any workers. With null, each rollout is a batch.", ge=1
    )
    target_kl: Real | None = setting(
        None, "Lower the learning rate while a batch changes the policy by more than this.", gt=0
    )
    epochs: Integer = setting(4, "passes over each batch", ge=1, le=1000)
    minibatches: Integer = setting(4, "updates in each pass", ge=1, le=10_000)
    lag_clip: Real = setting(2.0, "the largest weight that corrects for an actor's lag", ge=1)


PPO = Preset(
    implementation="asyncrl.algorithms.ppo:PPO",
    settings=PPOSettings,
    actions=ANY_ACTIONS,
    replays=("none",),
    topologies=("central", "workers"),
    layers={
        "vector": {
            "envs": 32,
            "steps": 1_000_000,
            "best_episodes": 20,
            "algo": {
                "rollout_length": 64,
                "batch_size": 2048,
                "epochs": 10,
                "minibatches": 8,
                "entropy_weight": 0.003,
                "target_kl": 0.02,
            },
            "optimizer": {"learning_rate": 1e-3, "beta1": 0.9},
        },
        "continuous": {
            "envs": 16,
            "algo": {"minibatches": 16, "entropy_weight": 0.0},
            "optimizer": {"learning_rate": 3e-4},
        },
        "pixels": {
            "envs": 16,
            "steps": 10_000_000,
            # Standardized advantages would drown the value's gradient in the torso that they share.
            "algo": {
                "rollout_length": 32,
                "batch_size": 512,
                "epochs": 2,
                "minibatches": 2,
                "normalize_advantages": False,
            },
            "network": SHARED_CNN,
            "optimizer": {"learning_rate": 6e-4, "final_fraction": 0.3},
        },
        # Tuned for the score after an hour on two cores. Small frames pay for a larger network.
        "atari": {
            **ATARI,
            "envs": 32,
            "env": {**ATARI["env"], "frame_size": 64},
            "algo": {
                **ATARI["algo"],
                "rollout_length": 64,
                "batch_size": 1024,
                "minibatches": 4,
                "normalize_advantages": True,
                "gae_lambda": 0.9,
                "clip": 0.1,
            },
            "network": {"name": "nature-cnn", "motion_gain": 6},
            "optimizer": {"final_fraction": 0.1, "beta1": 0.9},
        },
        "noisy": NO_ENTROPY_BONUS,
    },
)
