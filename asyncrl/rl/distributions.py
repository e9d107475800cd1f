"""Log-probabilities and entropies of a policy's outputs, whose last axis is the action's."""

import math

from asyncrl.backend.framework import Tensor, tf

_HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)


def pick(values: Tensor, indices: Tensor) -> Tensor:
    """values[..., indices], row by row."""
    return tf.reduce_sum(values * tf.one_hot(indices, values.shape[-1]), axis=-1)


def softmax_log_probability(logits: Tensor, actions: Tensor) -> Tensor:
    return pick(tf.nn.log_softmax(logits), actions)


def softmax_entropy(logits: Tensor) -> Tensor:
    log_probabilities = tf.nn.log_softmax(logits)
    return -tf.reduce_sum(tf.exp(log_probabilities) * log_probabilities, axis=-1)


def gaussian_log_probability(mean: Tensor, log_std: Tensor, actions: Tensor) -> Tensor:
    """Of the actions as they were sampled, before they were clipped to their bounds."""
    standardized = (actions - mean) * tf.exp(-log_std)
    return -tf.reduce_sum(0.5 * tf.square(standardized) + log_std + _HALF_LOG_TWO_PI, axis=-1)


def gaussian_entropy(log_std: Tensor) -> Tensor:
    return tf.reduce_sum(log_std + 0.5 + _HALF_LOG_TWO_PI, axis=-1)
