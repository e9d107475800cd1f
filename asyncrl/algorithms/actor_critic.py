"""What A3C, ACER, IMPALA and PPO share: a stochastic policy beside a critic, in one model."""

from asyncrl.algorithms.base import MAIN, Algorithm, Loss
from asyncrl.backend.framework import Tensor, keras, tf
from asyncrl.config.presets.preset import ActorCriticSettings
from asyncrl.networks.heads import policy_head, value_head
from asyncrl.networks.local import Models
from asyncrl.networks.torsos import observation_inputs, torso
from asyncrl.rl import returns
from asyncrl.rl.distributions import POLICY_OUTPUTS
from asyncrl.rl.exploration import Behaviour
from asyncrl.rl.trajectory import Named, Trajectory


class ActorCritic(Algorithm):
    algo: ActorCriticSettings

    def build(self) -> Models:
        inputs = observation_inputs(self.spaces)
        if self.settings.network.shared:
            actor = critic = torso(inputs, self.spaces, self.settings, "torso")
        else:
            actor = torso(inputs, self.spaces, self.settings, "actor")
            critic = torso(inputs, self.spaces, self.settings, "critic")
        policy = policy_head(actor, self.spaces, self.settings.network.noisy)
        return {MAIN: keras.Model(inputs, {**policy, **self.critic_head(critic, policy)})}

    def critic_head(self, features: Tensor, policy: Named) -> Named:
        """At least the state's `value`."""
        return {"value": value_head(features, self.settings.network.noisy)}

    def policy(self, online: Models, observations: Named, state: Named) -> Named:
        outputs = self.apply(online[MAIN], observations)
        return {name: output for name, output in outputs.items() if name in POLICY_OUTPUTS}

    def behaviour(self, progress: float, worker: int) -> Behaviour:
        return Behaviour("gaussian" if self.spaces.continuous else "softmax")

    def evaluation_behaviours(self) -> list[Behaviour]:
        if self.spaces.continuous:
            return [Behaviour("greedy"), Behaviour("gaussian")]
        return [Behaviour("softmax"), Behaviour("greedy")]

    def unroll(self, models: Models, batch: Trajectory) -> Named:
        """The model's outputs at each step, as [T, B, ...]."""
        length = self.algo.rollout_length
        flat = {k: tf.reshape(x, [-1, *x.shape[2:]]) for k, x in batch.observations.items()}
        outputs = self.apply(models[MAIN], flat)
        return {k: tf.reshape(x, [length, -1, *x.shape[1:]]) for k, x in outputs.items()}

    def outcomes(self, online: Models, batch: Trajectory, values: Tensor) -> returns.Outcomes:
        cut_values = self.apply(online[MAIN], batch.cut_observations)["value"]
        next_values = returns.next_values(values, cut_values, batch.truncated)
        return returns.Outcomes(next_values, batch.rewards, batch.terminated, batch.truncated)

    def total(self, weights: Tensor, gains: Tensor, errors: Tensor, entropies: Tensor) -> Loss:
        """The mean loss, from what the policy maximizes and the critic's errors at each step."""
        policy_loss = -weighted_mean(gains, weights)
        value_loss = weighted_mean(tf.square(errors), weights)
        entropy = weighted_mean(entropies, weights)
        return Loss(
            policy_loss + self.algo.value_weight * value_loss - self.algo.entropy_weight * entropy,
            {"policy_loss": policy_loss, "value_loss": value_loss, "entropy": entropy},
        )


def step_weights(batch: Trajectory) -> Tensor:
    return tf.cast(batch.valid, tf.float32) * batch.weights


def weighted_mean(x: Tensor, weights: Tensor) -> Tensor:
    """Over the steps whose weight is not 0."""
    count = tf.reduce_sum(tf.sign(weights))
    return tf.reduce_sum(weights * x) / tf.maximum(count, 1.0)


def standardized(x: Tensor, weights: Tensor) -> Tensor:
    x -= weighted_mean(x, weights)
    return x / (tf.sqrt(weighted_mean(tf.square(x), weights)) + 1e-8)


def sequence_priorities(errors: Tensor, valid: Tensor) -> Tensor:
    """Mostly each sequence's largest error, which its mean would hide (Kapturowski et al. 2019)."""
    sizes = tf.where(valid, tf.abs(errors), 0.0)
    return 0.9 * tf.reduce_max(sizes, axis=0) + 0.1 * tf.reduce_mean(sizes, axis=0)
