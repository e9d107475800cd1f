"""Twin delayed deep deterministic policy gradient (Fujimoto et al. 2018).

With one critic, no delay and no smoothing it is DDPG (Lillicrap et al. 2016).
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from pydantic import model_validator

from asyncrl.algorithms.action_critic import (
    ACTOR,
    CRITIC,
    CRITIC_DEFAULTS,
    ActionCritic,
    CriticSettings,
    critic_preset,
)
from asyncrl.algorithms.base import Loss
from asyncrl.backend.framework import Tensor, tf
from asyncrl.config.layers import merge
from asyncrl.config.settings import Fraction, Integer, Kwargs, Real, check_ends, one_of, setting
from asyncrl.imports import is_path
from asyncrl.networks.local import Models
from asyncrl.rl.exploration import Behaviour, ladder_share
from asyncrl.rl.noise import CustomNoise, Noise, OrnsteinUhlenbeck
from asyncrl.rl.trajectory import Named, Transitions


class TD3Settings(CriticSettings):
    policy_delay: Integer = setting(2, ge=1)
    """The number of updates of the critics for each update of the actor."""
    smoothing: Real = setting(0.2, ge=0)
    """The standard deviation of the noise on the target policy's action."""
    smoothing_clip: Real = setting(0.5, ge=0)
    """The largest size of the noise on the target policy's action."""
    noise: Annotated[str, one_of("gaussian", "ornstein-uhlenbeck")] = "gaussian"
    """The exploration noise: gaussian, ornstein-uhlenbeck, or module:Class for a custom one."""
    noise_kwargs: Kwargs = setting({})
    """Arguments for a custom noise. Set one as algo.noise_kwargs.NAME."""
    noise_start: Real = setting(0.2, ge=0, le=100)
    """The size σ of the exploration noise at the start, where an action spans -1 to 1."""
    noise_end: Real = setting(0.1, ge=0, le=100)
    """The size σ of the exploration noise at the end of the run."""
    noise_pull: Fraction = 0.15
    """The fraction θ by which Ornstein-Uhlenbeck noise returns towards 0 in each step."""

    @model_validator(mode="after")
    def _schedule_fits(self) -> "TD3Settings":
        check_ends(self.exploration_schedule, self.noise_start, self.noise_end, "the noise")
        return self


class TD3(ActionCritic):
    algo: TD3Settings
    _batches = 0

    @property
    def targets(self) -> dict[str, float]:
        # The paper moves both when it updates the actor. This is the same pace.
        rate = self.algo.target_rate
        return {ACTOR: rate, CRITIC: 1 - (1 - rate) ** (1 / self.algo.policy_delay)}

    def build(self) -> Models:
        spec = self.network_spec()
        actor = spec.model(spec.deterministic_head(spec.torso("actor")))
        return {ACTOR: actor, CRITIC: self.build_critics()}

    def policy(self, online: Models, observations: Named, state: Named) -> Named:
        return self.apply(online[ACTOR], observations)

    def behaviour(self, progress: float, worker: int) -> Behaviour:
        algo = self.algo
        noise = self.scheduled(
            algo.exploration_schedule, algo.noise_start, algo.noise_end, progress
        )
        noise *= ladder_share(algo.ladder, worker, self.settings.workers)
        return Behaviour("gaussian", noise=noise)

    def noise(self, size: int, rng: np.random.Generator) -> Noise | None:
        algo, shape = self.algo, (size, self.spaces.actions.size)
        if is_path(algo.noise):
            return CustomNoise(algo.noise, algo.noise_kwargs, shape, rng)
        if algo.noise == "ornstein-uhlenbeck":
            return OrnsteinUhlenbeck(shape, rng, algo.noise_pull)
        return super().noise(size, rng)

    def evaluation_behaviours(self) -> list[Behaviour]:
        return [Behaviour("greedy"), Behaviour("gaussian", noise=self.algo.noise_end)]

    def updates(
        self, batch: Transitions, notes: Named, rng: np.random.Generator, round_number: int
    ) -> Iterator[tuple[str, Any]]:
        yield CRITIC, batch
        self._batches += 1
        if self._batches % self.algo.policy_delay == 0:
            yield ACTOR, batch.observations

    def loss(self, group: str, online: Models, targets: Models, batch: Any) -> Loss:
        if group == CRITIC:
            return self.critic_loss(online, batch, self._values(targets, batch.next_observations))
        actions = self.apply(online[ACTOR], batch)["mean"]
        loss = -tf.reduce_mean(self.q(online, batch, actions)[:, 0])
        return Loss(loss, {"policy_loss": loss})

    def _values(self, targets: Models, observations: Named) -> Tensor:
        """Eq. 10 and 14: the least of the critics' values of a smoothed action."""
        actions, limit = self.apply(targets[ACTOR], observations)["mean"], self.algo.smoothing_clip
        if self.algo.smoothing:
            noise = self.algo.smoothing * tf.random.normal(tf.shape(actions))
            actions = tf.clip_by_value(actions + tf.clip_by_value(noise, -limit, limit), -1.0, 1.0)
        return tf.reduce_min(self.q(targets, observations, actions), axis=-1)


PRESET = critic_preset(
    algorithm=TD3,
    settings=TD3Settings,
    layers={**CRITIC_DEFAULTS, "noisy": {"algo": {"noise_start": 0.0, "noise_end": 0.0}}},
)

_DDPG = {"critics": 1, "policy_delay": 1, "smoothing": 0.0, "noise": "ornstein-uhlenbeck"}
DDPG_PRESET = replace(PRESET, layers=merge(PRESET.layers, {"continuous": {"algo": _DDPG}}))
