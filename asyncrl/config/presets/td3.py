"""The settings of TD3, and of DDPG, which is TD3 without its three additions."""

from dataclasses import replace
from typing import Annotated

from pydantic import model_validator

from asyncrl.config.presets.preset import Layer, Preset, Trait, TransitionSettings
from asyncrl.config.settings import Fraction, Integer, Kwargs, Real, check_ends, one_of, setting

NoiseName = Annotated[str, one_of("gaussian", "ornstein-uhlenbeck")]


class CriticSettings(TransitionSettings):
    """Of the algorithms whose critics judge a continuous action."""

    critics: Integer = setting(2, "the least of this many values is bootstrapped", ge=1, le=16)
    target_rate: Real = setting(0.005, "τ, the target networks' share of each update", gt=0, le=1)
    actor_learning_rate: Real | None = setting(None, "in place of the optimizer's", ge=0, le=10)
    critic_learning_rate: Real | None = setting(None, "in place of the optimizer's", ge=0, le=10)


class TD3Settings(CriticSettings):
    policy_delay: Integer = setting(2, "updates of the critics for each of the actor", ge=1)
    smoothing: Real = setting(0.2, "σ of the noise on the target policy's action", ge=0)
    smoothing_clip: Real = setting(0.5, "the largest such noise", ge=0)
    noise: NoiseName = setting("gaussian", "of exploration: gaussian, ornstein-uhlenbeck or yours")
    noise_kwargs: Kwargs = setting({}, "noise_kwargs.NAME is passed to your own")
    noise_start: Real = setting(0.2, "its σ at the start; an action spans -1 to 1", ge=0, le=100)
    noise_end: Real = setting(0.1, "its σ when the budget ends", ge=0, le=100)
    noise_pull: Fraction = setting(0.15, "θ, Ornstein-Uhlenbeck's pull to 0 in each step")

    @model_validator(mode="after")
    def _schedule_fits(self) -> "TD3Settings":
        check_ends(self.exploration_schedule, self.noise_start, self.noise_end, "the noise")
        return self


class DDPGSettings(TD3Settings):
    critics: Integer = setting(1, "the least of this many values is bootstrapped", ge=1, le=16)
    policy_delay: Integer = setting(1, "updates of the critics for each of the actor", ge=1)
    smoothing: Real = setting(0.0, "σ of the noise on the target policy's action", ge=0)
    noise: NoiseName = setting("ornstein-uhlenbeck", "of exploration; or gaussian, or yours")


LAYERS: dict[Trait, Layer] = {
    "continuous": {
        "envs": 8,
        "steps": 300_000,
        "best_episodes": 10,
        "algo": {"rollout_length": 8, "n_step": 1},
        "network": {"activation": "relu", "hidden": [256, 256]},
        "optimizer": {"beta1": 0.9, "epsilon": 1e-8, "final_fraction": 0.3, "max_grad_norm": None},
        "replay": {"capacity": 1_000_000, "warmup": 5000, "prefill": "random", "ratio": 128.0},
    },
    "pixels": {
        "algo": {"n_step": 3},
        "network": {"name": "small-cnn", "hidden": None},
        "optimizer": {"learning_rate": 1e-4},
        "replay": {"capacity": 100_000, "batch_size": 64, "ratio": 16.0},
    },
}

TD3 = Preset(
    implementation="asyncrl.algorithms.td3:TD3",
    settings=TD3Settings,
    actions=("continuous",),
    replays=("uniform", "prioritized"),
    topologies=("central", "workers"),
    why_no_memory="it learns from single transitions. env.frame_stack gives it a short memory",
    layers={**LAYERS, "noisy": {"algo": {"noise_start": 0.0, "noise_end": 0.0}}},
)

DDPG = replace(TD3, settings=DDPGSettings)
