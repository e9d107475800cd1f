"""Soft actor-critic, with twin critics and a learned temperature (Haarnoja et al. 2018b)."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from asyncrl.algorithms.action_critic import ACTOR, CRITIC, ActionCritic
from asyncrl.algorithms.base import Loss
from asyncrl.backend.framework import Tensor, tf
from asyncrl.config.presets.sac import SACSettings
from asyncrl.networks.blueprint import Blueprint
from asyncrl.networks.heads import squashed_head
from asyncrl.networks.layers import Scalar
from asyncrl.networks.local import Models
from asyncrl.rl.distributions import squashed_sample
from asyncrl.rl.exploration import Behaviour, ladder_share
from asyncrl.rl.trajectory import Named, Transitions


class SAC(ActionCritic):
    algo: SACSettings

    @property
    def targets(self) -> dict[str, float]:
        return {CRITIC: self.algo.target_rate}

    def build(self) -> Models:
        plan = Blueprint(self.spaces, self.settings)
        features = plan.torso("actor")
        outputs = squashed_head(features, plan)
        start = math.log(self.algo.temperature)
        outputs["log_temperature"] = Scalar(start, name="log_temperature")(features)
        return {ACTOR: plan.model(outputs), CRITIC: self.build_critics()}

    def policy(self, online: Models, observations: Named, state: Named) -> Named:
        outputs = self.apply(online[ACTOR], observations)
        return {name: outputs[name] for name in ("unsquashed_mean", "log_std")}

    def behaviour(self, progress: float, worker: int) -> Behaviour:
        share = ladder_share(self.algo.ladder, worker, self.settings.workers)
        return Behaviour("gaussian", noise=share)

    def evaluation_behaviours(self) -> list[Behaviour]:
        return [Behaviour("greedy"), Behaviour("gaussian")]

    def updates(
        self, batch: Transitions, notes: Named, rng: np.random.Generator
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
            target = self.algo.target_entropy * self.spaces.action_size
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
        mean, log_std = outputs["unsquashed_mean"], outputs["log_std"]
        noise = tf.random.normal(tf.shape(mean))
        actions, log_probabilities = squashed_sample(mean, log_std, noise)
        log_temperature = outputs["log_temperature"][0]
        if not self.algo.learn_temperature:
            log_temperature = tf.constant(math.log(self.algo.temperature))
        q = tf.reduce_min(self.q(critics, observations, actions), axis=-1)
        values = q - tf.stop_gradient(tf.exp(log_temperature)) * log_probabilities
        return values, -tf.reduce_mean(log_probabilities), log_temperature
