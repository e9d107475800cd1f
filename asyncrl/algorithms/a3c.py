"""Asynchronous advantage actor-critic (Mnih et al. 2016), with GAE (Schulman et al. 2016)."""

from asyncrl.algorithms.actor_critic import ActorCritic
from asyncrl.algorithms.base import Loss
from asyncrl.backend.framework import tf
from asyncrl.config.presets.a3c import A3CSettings
from asyncrl.networks.local import Models
from asyncrl.rl import returns
from asyncrl.rl.distributions import entropy, log_probability
from asyncrl.rl.trajectory import Trajectory
from asyncrl.rl.weighting import standardized, step_weights


class A3C(ActorCritic):
    algo: A3CSettings

    def loss(self, group: str, online: Models, targets: Models, batch: Trajectory) -> Loss:
        outputs, weights = self.unroll(online, batch), step_weights(batch)
        values = outputs["value"]
        advantages = returns.generalized_advantages(
            values, self.outcomes(online, batch, outputs), self.algo.gamma, self.algo.gae_lambda
        )
        errors = tf.stop_gradient(values) + advantages - values
        if self.algo.normalize_advantages:
            advantages = standardized(advantages, weights)
        gains = log_probability(outputs, batch.actions) * advantages
        return self.total(weights, gains, values, errors, entropy(outputs))
