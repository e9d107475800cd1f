"""Means and priorities over a trajectory's steps, of which some do not count."""

import math

from asyncrl.backend.framework import Tensor, tf
from asyncrl.rl.trajectory import Trajectory

_LEAST_VARIANCE = 1e-12


def step_weights(batch: Trajectory) -> Tensor:
    return tf.cast(batch.valid, tf.float32) * batch.weights


def weighted_mean(x: Tensor, weights: Tensor) -> Tensor:
    """The mean over the steps whose weight is not 0."""
    count = tf.reduce_sum(tf.sign(weights))
    return tf.reduce_sum(weights * x) / tf.maximum(count, 1.0)


def standardized(x: Tensor, weights: Tensor) -> Tensor:
    x -= weighted_mean(x, weights)
    return x / (tf.sqrt(weighted_mean(tf.square(x), weights)) + 1e-8)


def explained_variance(predictions: Tensor, errors: Tensor, weights: Tensor) -> Tensor:
    """How well the targets `predictions + errors` are predicted: 1 is perfect, 0 is their mean.

    It is -1 at least, and NaN if the targets are all alike.
    """
    pair = tf.reshape(tf.stack([errors, predictions + errors]), [2, -1])
    counted = tf.reshape(tf.sign(weights), [-1, 1])
    shares = counted / tf.reduce_sum(counted)
    variances = tf.math.squared_difference(pair, pair @ shares) @ shares
    left, whole = tf.unstack(tf.reshape(variances, [2]))
    return tf.where(whole > _LEAST_VARIANCE, tf.maximum(1 - left / whole, -1.0), math.nan)


def sequence_priorities(errors: Tensor, valid: Tensor) -> Tensor:
    """Mostly each sequence's largest error, which its mean would hide (Kapturowski et al. 2019)."""
    sizes = tf.where(valid, tf.abs(errors), 0.0)
    return 0.9 * tf.reduce_max(sizes, axis=0) + 0.1 * tf.reduce_mean(sizes, axis=0)
