"""Soft actor-critic, with twin critics and a learned temperature (Haarnoja et al. 2018b)."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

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
from asyncrl.config.settings import Real, setting
from asyncrl.networks.local import Models
from asyncrl.rl.distributions import SquashedGaussian
from asyncrl.rl.exploration import Behaviour, ladder_share
from asyncrl.rl.trajectory import Named, Transitions


class SACSettings(CriticSettings):
    temperature: Real = setting(0.01, gt=0)
    """The weight α of the entropy. If it is learned, this is its first value."""
    learn_temperature: bool = True
    """Adjust the temperature so that the policy's entropy meets target_entropy."""
    target_entropy: Real = setting(-1.0, lt=0.69)
    """The entropy to aim for, for each dimension of the action."""


class SAC(ActionCritic):
    algo: SACSettings

    @property
    def targets(self) -> dict[str, float]:
        return {CRITIC: self.algo.target_rate}

    def build(self) -> Models:
        spec = self.network_spec()
        outputs = spec.squashed_head(spec.torso("actor"), math.log(self.algo.temperature))
        return {ACTOR: spec.model(outputs), CRITIC: self.build_critics()}

    def policy(self, online: Models, observations: Named, state: Named) -> Named:
        outputs = self.apply(online[ACTOR], observations)
        return {name: outputs[name] for name in SquashedGaussian.keys}

    def behaviour(self, progress: float, worker: int) -> Behaviour:
        share = ladder_share(self.algo.ladder, worker, self.settings.workers)
        return Behaviour("gaussian", noise=share)

    def evaluation_behaviours(self) -> list[Behaviour]:
        return [Behaviour("greedy"), Behaviour("gaussian")]

    def updates(
        self, batch: Transitions, notes: Named, rng: np.random.Generator, round_number: int
    ) -> Iterator[tuple[str, Any]]:
        yield CRITIC, batch
        yield ACTOR, batch.observations

    def loss(self, group: str, online: Models, targets: Models, batch: Any) -> Loss:
        if group == CRITIC:  # Eq. 5.
            next_values, _, _ = self._soft_values(online, targets, batch.next_observations)
            return self.critic_loss(online, batch, next_values)
        values, entropy, log_temperature = self._soft_values(online, online, batch)
        loss = policy_loss = -tf.reduce_mean(values)  # Eq. 9.
        if self.algo.learn_temperature:  # Eq. 18, in log α.
            target = self.algo.target_entropy * self.spaces.actions.size
            loss += log_temperature * tf.stop_gradient(entropy - target)
        temperature = tf.exp(log_temperature)
        return Loss(
            loss, {"policy_loss": policy_loss, "entropy": entropy, "temperature": temperature}
        )

    def _soft_values(
        self, online: Models, critics: Models, observations: Named
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Eq. 3, from one sampled action each. Also the mean entropy, and log α."""
        outputs = self.apply(online[ACTOR], observations)
        policy = SquashedGaussian(outputs)
        actions, log_probabilities = policy.reparameterize(tf.random.normal(tf.shape(policy.mean)))
        log_temperature = outputs["log_temperature"][0]
        if not self.algo.learn_temperature:
            log_temperature = tf.constant(math.log(self.algo.temperature))
        q = tf.reduce_min(self.q(critics, observations, actions), axis=-1)
        values = q - tf.stop_gradient(tf.exp(log_temperature)) * log_probabilities
        return values, -tf.reduce_mean(log_probabilities), log_temperature


PRESET = critic_preset(
    algorithm=SAC,
    settings=SACSettings,
    # A longer return would lack the entropy of the steps within it.
    layers=merge(CRITIC_DEFAULTS, {"pixels": {"algo": {"n_step": 1}}}),
)
