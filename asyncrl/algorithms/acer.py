"""Actor-critic with experience replay (Wang et al. 2017), for discrete actions."""

from typing import Any

from asyncrl.algorithms.actor_critic import ActorCritic
from asyncrl.algorithms.base import MAIN, Loss
from asyncrl.backend.framework import Tensor, keras, tf
from asyncrl.config.presets import ATARI, NO_ENTROPY_BONUS, SHARED_CNN, ActorCriticSettings, Preset
from asyncrl.config.settings import Fraction, Real, setting
from asyncrl.networks.local import Models
from asyncrl.rl import returns
from asyncrl.rl.distributions import entropy, importance_ratios, pick
from asyncrl.rl.trajectory import Named, Trajectory
from asyncrl.rl.weighting import sequence_priorities, step_weights

_TINY = 1e-8
"""Added to a probability that is divided by."""


class ACERSettings(ActorCriticSettings):
    retrace_lambda: Fraction = 1.0
    """The λ of Retrace."""
    truncation: Real = setting(10.0, gt=0)
    """The largest importance weight in the policy gradient, which the paper calls c."""
    trust_region: Real | None = setting(1.0, ge=0)
    """The bound δ on an update's step away from the average policy. Null turns it off."""
    average_rate: Real = setting(0.01, gt=0, le=1)
    """The fraction by which the average policy moves towards the policy in each update."""


class ACER(ActorCritic):
    algo: ACERSettings
    records_policy = True

    @property
    def targets(self) -> dict[str, float]:
        """The target network is the average policy."""
        return {MAIN: self.algo.average_rate}

    def critic_head(self, features: Tensor, policy: Named, spec: Any) -> Named:
        q = spec.q_head(features, dueling=False)
        return {"q": q, "value": keras.ops.sum(keras.ops.softmax(policy["preferences"]) * q, -1)}

    def loss(self, group: str, online: Models, targets: Models, batch: Trajectory) -> Loss:
        algo = self.algo
        outputs = self.unroll(online, batch)
        q, values, taken = outputs["q"], outputs["value"], pick(outputs["q"], batch.actions)
        retraced = returns.retrace(
            taken,
            self.outcomes(online, batch, outputs),
            importance_ratios(outputs, batch.policy, batch.actions),
            algo.gamma,
            algo.retrace_lambda,
        )

        # Eq. 9, as a gradient with respect to the probabilities, so that ∇ log π is 1 / π.
        pi, mu = tf.nn.softmax(outputs["preferences"]), tf.nn.softmax(batch.policy["preferences"])
        truncated = tf.minimum(algo.truncation / (pi + _TINY), 1 / (mu + _TINY))
        sampled = tf.one_hot(batch.actions, q.shape[-1]) * (retraced - values)[..., None]
        left_out = tf.nn.relu(1 - algo.truncation * mu / (pi + _TINY))
        gradient = truncated * sampled + left_out * (q - values[..., None])
        if algo.trust_region is not None:
            average = tf.nn.softmax(self.unroll(targets, batch)["preferences"])
            gradient = within_trust_region(gradient, -average / (pi + _TINY), algo.trust_region)

        gains = tf.reduce_sum(tf.stop_gradient(gradient) * pi, axis=-1)
        errors = retraced - taken
        loss = self.total(step_weights(batch), gains, taken, errors, entropy(outputs))
        return loss._replace(priorities=sequence_priorities(errors, batch.valid))


def within_trust_region(gradient: Tensor, kl_gradient: Tensor, delta: float) -> Tensor:
    """Eq. 12: the nearest step that raises the KL divergence by `delta` at most."""
    excess = tf.reduce_sum(kl_gradient * gradient, axis=-1, keepdims=True) - delta
    length = tf.reduce_sum(tf.square(kl_gradient), axis=-1, keepdims=True)
    return gradient - tf.nn.relu(excess / length) * kl_gradient


PRESET = Preset(
    algorithm=ACER,
    settings=ACERSettings,
    actions=("discrete",),
    replays=("uniform", "prioritized", "none"),
    topologies=("workers", "central"),
    layers={
        "vector": {
            "envs": 32,
            "steps": 500_000,
            "best_episodes": 20,
            "algo": {"entropy_weight": 0.001},
            "replay": {"capacity": 20_000, "batch_size": 256, "ratio": 2.0},
        },
        "pixels": {
            "envs": 16,
            "steps": 10_000_000,
            "algo": {"rollout_length": 20},
            "network": SHARED_CNN,
            "optimizer": {"learning_rate": 6e-4, "final_fraction": 0.3},
            "replay": {"capacity": 50_000, "warmup": 10_000, "batch_size": 160, "ratio": 1.0},
        },
        "atari": ATARI,
        "noisy": NO_ENTROPY_BONUS,
    },
)
