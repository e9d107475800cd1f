"""A custom algorithm: advantage-weighted regression (Peng et al. 2019).

Run this command in this folder:

asyncrl-train --config awr.yaml
"""

import tensorflow as tf

from asyncrl import extend


class AWR(extend.ActorCritic):
    """The policy imitates the actions that it took. A higher advantage gives a higher weight."""

    like = "a3c"

    def configure(self, temperature=1.0, largest_weight=20.0):
        self.temperature, self.largest_weight = temperature, largest_weight

    def loss(self, group, online, targets, batch):
        outputs, weights = self.unroll(online, batch), extend.step_weights(batch)
        values, outcomes = outputs["value"], self.outcomes(online, batch, outputs)
        advantages = extend.generalized_advantages(
            values, outcomes, self.algo.gamma, self.algo.gae_lambda
        )
        errors = tf.stop_gradient(values) + advantages - values
        merits = tf.exp(extend.standardized(advantages, weights) / self.temperature)
        merits = tf.minimum(merits, self.largest_weight)
        gains = merits * extend.log_probability(outputs, batch.actions)
        return self.total(weights, gains, values, errors, extend.entropy(outputs))
