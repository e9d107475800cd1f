"""From features to a policy, a value or Q-values."""

from asyncrl.backend.framework import Tensor, keras, tf
from asyncrl.envs.spaces import Spaces
from asyncrl.networks.torsos import dense

_LOG_STD_RANGE = (-5.0, 2.0)


def policy_head(features: Tensor, spaces: Spaces) -> dict[str, Tensor]:
    """Logits, or a Gaussian. A small gain makes the first policy nearly uniform."""
    if not spaces.continuous:
        return {"preferences": dense(spaces.action_size, "logits", 0.01)(features)}
    mean = dense(spaces.action_size, "mean", 0.01)(features)
    return {"mean": mean, "log_std": LogStd(name="spread")(mean)}


def value_head(features: Tensor) -> Tensor:
    return dense(1, "value", 1.0)(features)[:, 0]


def q_head(features: Tensor, spaces: Spaces, dueling: bool) -> Tensor:
    if not dueling:
        return dense(spaces.action_size, "q", 0.1)(features)
    advantages = dense(spaces.action_size, "advantage", 0.1)(features)
    # Wang et al. 2016, eq. 9.
    centred = advantages - keras.ops.mean(advantages, axis=-1, keepdims=True)
    return dense(1, "value", 0.1)(features) + centred


class LogStd(keras.layers.Layer):
    """A learned log standard deviation for each action dimension, the same in every state."""

    def build(self, shape: tuple[int, ...]) -> None:
        self.log_std = self.add_weight(shape=shape[-1:], initializer="zeros", name="log_std")

    def call(self, mean: Tensor) -> Tensor:
        # The gradient passes the bounds, so that a width that reached one can come back.
        bounded = tf.grad_pass_through(lambda x: tf.clip_by_value(x, *_LOG_STD_RANGE))
        return tf.zeros_like(mean) + bounded(tf.convert_to_tensor(self.log_std))
