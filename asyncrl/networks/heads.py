"""From features to a policy, a value or Q-values."""

import math

import numpy as np

from asyncrl.backend.framework import Tensor, keras, tf
from asyncrl.envs.spaces import Spaces
from asyncrl.networks.blueprint import Blueprint
from asyncrl.networks.layers import dense
from asyncrl.rl.exploration import ILLEGAL

_FIRST_LOG_STD = -0.5
_LOG_STD_RANGE = (-5.0, 2.0)


def policy_head(features: Tensor, plan: Blueprint) -> dict[str, Tensor]:
    """Logits, or a Gaussian. A small gain makes the first policy nearly uniform."""
    spaces = plan.spaces
    if not spaces.continuous:
        logits = dense(spaces.action_size, "logits", 0.01, noisy=plan.noisy)(features)
        return {options_key(spaces): legal_options(logits, plan)}
    mean = dense(spaces.action_size, "mean", 0.01, noisy=plan.noisy)(features)
    return Gaussian(spaces.bounded_actions, name="spread")(mean)


def squashed_head(features: Tensor, plan: Blueprint) -> dict[str, Tensor]:
    """A Gaussian whose samples go through tanh, with a width that depends on the state."""
    (low, high), spaces, noisy = _LOG_STD_RANGE, plan.spaces, plan.noisy
    spread = dense(spaces.action_size, "spread", 0.01, noisy=noisy)(features)
    first = math.log((_FIRST_LOG_STD - low) / (high - _FIRST_LOG_STD))
    return {
        "unsquashed_mean": dense(spaces.action_size, "mean", 0.01, noisy=noisy)(features),
        "log_std": low + (high - low) * keras.ops.sigmoid(spread + first),
    }


def value_head(features: Tensor, plan: Blueprint) -> Tensor:
    return dense(1, "value", 1.0, noisy=plan.noisy)(features)[:, 0]


def q_head(features: Tensor, plan: Blueprint, dueling: bool) -> Tensor:
    size, noisy = plan.spaces.action_size, plan.noisy
    if not dueling:
        return dense(size, "q", 0.1, noisy=noisy)(features)
    advantages = dense(size, "advantage", 0.1, noisy=noisy)(features)
    # Wang et al. 2016, eq. 9.
    centred = advantages - keras.ops.mean(advantages, axis=-1, keepdims=True)
    return dense(1, "value", 0.1, noisy=noisy)(features) + centred


def options_key(spaces: Spaces) -> str:
    return "branches" if spaces.branched else "preferences"


def legal_options(scores: Tensor, plan: Blueprint) -> Tensor:
    """`ILLEGAL` where the mask says so. Several choices become [N, choices, most options]."""
    if plan.mask is not None:
        scores = keras.ops.where(plan.mask, keras.ops.maximum(scores, ILLEGAL / 2), ILLEGAL)
    if not plan.spaces.branched:
        return scores
    sizes = plan.spaces.branches[:, None]
    options = np.arange(sizes.max())
    columns = np.cumsum(sizes)[:, None] - sizes + np.minimum(options, sizes - 1)
    return keras.ops.where(options < sizes, keras.ops.take(scores, columns, axis=1), ILLEGAL)


class Gaussian(keras.layers.Layer):
    """A mean within the bounds, and a learned width that is the same in every state.

    A mean that strayed past a bound would give the same clipped action for every sample, and so
    no gradient to come back by.
    """

    def __init__(self, bounded: np.ndarray, name: str) -> None:
        super().__init__(name=name)
        self.bounded = bounded

    def build(self, shape: tuple[int, ...]) -> None:
        initializer = keras.initializers.Constant(_FIRST_LOG_STD)
        self.log_std = self.add_weight(shape=shape[-1:], initializer=initializer, name="log_std")

    def call(self, mean: Tensor) -> dict[str, Tensor]:
        # The gradient passes the limits, so that a width that reached one can come back.
        limited = tf.grad_pass_through(lambda x: tf.clip_by_value(x, *_LOG_STD_RANGE))
        return {
            "mean": tf.where(self.bounded, tf.tanh(mean), mean),
            "log_std": tf.zeros_like(mean) + limited(tf.convert_to_tensor(self.log_std)),
        }
