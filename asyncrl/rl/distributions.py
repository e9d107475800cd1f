"""Log-probabilities and entropies of a policy's outputs, whose last axis is the action's."""

import math
from collections.abc import Mapping

from asyncrl.backend.framework import Tensor, tf

POLICY_OUTPUTS = ("preferences", "branches", "mean", "log_std")
"""The logits of a softmax or of several independent ones, or the two halves of a Gaussian."""
_HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)
_LARGEST_LOG_RATIO = 20.0

Outputs = Mapping[str, Tensor]


def log_probability(policy: Outputs, actions: Tensor) -> Tensor:
    if "preferences" in policy:
        return softmax_log_probability(policy["preferences"], actions)
    if "branches" in policy:
        return tf.reduce_sum(softmax_log_probability(policy["branches"], actions), axis=-1)
    return gaussian_log_probability(policy["mean"], policy["log_std"], actions)


def entropy(policy: Outputs) -> Tensor:
    if "preferences" in policy:
        return softmax_entropy(policy["preferences"])
    if "branches" in policy:
        return tf.reduce_sum(softmax_entropy(policy["branches"]), axis=-1)
    return gaussian_entropy(policy["log_std"])


def importance_ratios(policy: Outputs, behaviour: Outputs, actions: Tensor) -> Tensor:
    """π / μ of each action. They are finite, and no gradient flows through them."""
    log_ratios = log_probability(policy, actions) - log_probability(behaviour, actions)
    return tf.stop_gradient(tf.exp(tf.minimum(log_ratios, _LARGEST_LOG_RATIO)))


def pick(values: Tensor, indices: Tensor) -> Tensor:
    """values[..., indices], row by row."""
    mask = tf.ensure_shape(tf.one_hot(indices, values.shape[-1]), values.shape)
    return tf.reduce_sum(values * mask, axis=-1)


def softmax_log_probability(logits: Tensor, actions: Tensor) -> Tensor:
    return pick(tf.nn.log_softmax(logits), actions)


def softmax_entropy(logits: Tensor) -> Tensor:
    log_probabilities = tf.nn.log_softmax(logits)
    return -tf.reduce_sum(tf.exp(log_probabilities) * log_probabilities, axis=-1)


def gaussian_log_probability(mean: Tensor, log_std: Tensor, actions: Tensor) -> Tensor:
    """Of the actions as they were sampled, before they were clipped to their bounds."""
    standardized = (actions - mean) * tf.exp(-log_std)
    return -tf.reduce_sum(0.5 * tf.square(standardized) + log_std + _HALF_LOG_TWO_PI, axis=-1)


def squashed_sample(mean: Tensor, log_std: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """tanh of a Gaussian's sample, and its log-probability (Haarnoja et al. 2018a, eq. 21)."""
    sample = mean + tf.exp(log_std) * noise
    log_density = -(0.5 * tf.square(noise) + log_std + _HALF_LOG_TWO_PI)
    log_slope = 2 * (math.log(2) - sample - tf.nn.softplus(-2 * sample))  # log(1 - tanh²), finite.
    return tf.tanh(sample), tf.reduce_sum(log_density - log_slope, axis=-1)


def gaussian_entropy(log_std: Tensor) -> Tensor:
    return tf.reduce_sum(log_std + 0.5 + _HALF_LOG_TWO_PI, axis=-1)
