"""Asynchronous advantage actor-critic (Mnih et al. 2016), with GAE (Schulman et al. 2016)."""

from functools import partial

from asyncrl.algorithms.base import MAIN, Algorithm, Loss
from asyncrl.backend.framework import Tensor, keras, tf
from asyncrl.config.presets import A3CSettings
from asyncrl.config.settings import Settings
from asyncrl.envs.spaces import Spaces
from asyncrl.networks.heads import policy_head, value_head
from asyncrl.networks.local import Models
from asyncrl.networks.torsos import observation_inputs, torso
from asyncrl.rl import distributions, returns
from asyncrl.rl.exploration import Behaviour
from asyncrl.rl.trajectory import Named, Trajectory


class A3C(Algorithm):
    def __init__(self, settings: Settings, spaces: Spaces) -> None:
        super().__init__(settings, spaces)
        assert isinstance(settings.algo, A3CSettings)
        self.algo = settings.algo

    def build(self) -> Models:
        inputs = observation_inputs(self.spaces)
        if self.settings.network.shared:
            actor = critic = torso(inputs, self.spaces, self.settings, "torso")
        else:
            actor = torso(inputs, self.spaces, self.settings, "actor")
            critic = torso(inputs, self.spaces, self.settings, "critic")
        outputs = {**policy_head(actor, self.spaces), "value": value_head(critic)}
        return {MAIN: keras.Model(inputs, outputs)}

    def policy(self, online: Models, observations: Named, state: Named) -> Named:
        outputs = self.apply(online[MAIN], observations)
        return {name: output for name, output in outputs.items() if name != "value"}

    def behaviour(self, progress: float, worker: int) -> Behaviour:
        return Behaviour("gaussian" if self.spaces.continuous else "softmax")

    def evaluation_behaviours(self) -> list[Behaviour]:
        if self.spaces.continuous:
            return [Behaviour("greedy"), Behaviour("gaussian")]
        return [Behaviour("softmax"), Behaviour("greedy")]

    def loss(self, group: str, online: Models, targets: Models, batch: Trajectory) -> Loss:
        algo = self.algo
        outputs = self.apply(online[MAIN], tf.nest.map_structure(_flatten, batch.observations))
        values = tf.reshape(outputs["value"], [algo.rollout_length, -1])
        cut_values = self.apply(online[MAIN], batch.cut_observations)["value"]

        advantages = returns.generalized_advantages(
            values,
            returns.next_values(values, cut_values, batch.truncated),
            batch.rewards,
            batch.terminated,
            batch.truncated,
            algo.gamma,
            algo.gae_lambda,
        )
        value_targets = tf.stop_gradient(values) + advantages
        mean = partial(_mean_of_valid, batch.valid)
        if algo.normalize_advantages:
            advantages -= mean(advantages)
            advantages /= tf.sqrt(mean(tf.square(advantages))) + 1e-8

        log_probabilities, entropies = self._distribution(outputs, _flatten(batch.actions))
        policy_loss = -mean(log_probabilities * tf.reshape(advantages, [-1]))
        value_loss = mean(tf.square(value_targets - values))
        entropy = mean(entropies)
        return Loss(
            policy_loss + algo.value_weight * value_loss - algo.entropy_weight * entropy,
            {"policy_loss": policy_loss, "value_loss": value_loss, "entropy": entropy},
        )

    def _distribution(self, outputs: Named, actions: Tensor) -> tuple[Tensor, Tensor]:
        """The log-probability of each action, and the entropy of the policy that it came from."""
        if self.spaces.continuous:
            mean, log_std = outputs["mean"], outputs["log_std"]
            return (
                distributions.gaussian_log_probability(mean, log_std, actions),
                distributions.gaussian_entropy(log_std),
            )
        logits = outputs["preferences"]
        return (
            distributions.softmax_log_probability(logits, actions),
            distributions.softmax_entropy(logits),
        )


def _mean_of_valid(valid: Tensor, x: Tensor) -> Tensor:
    mask = tf.cast(tf.reshape(valid, [-1]), tf.float32)
    return tf.reduce_sum(mask * tf.reshape(x, [-1])) / tf.maximum(tf.reduce_sum(mask), 1.0)


def _flatten(x: Tensor) -> Tensor:
    """[T, B, ...] to [T * B, ...]."""
    return tf.reshape(x, [-1, *x.shape[2:]])
