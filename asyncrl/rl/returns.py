"""Return estimators on time-major [T, B] tensors. No gradient flows through their results."""

from asyncrl.backend.framework import Tensor, tf


def _check_same_shape(*tensors: Tensor) -> None:
    for tensor in tensors:
        tensor.shape.assert_has_rank(2)
        tensor.shape.assert_is_compatible_with(tensors[0].shape)


def next_values(values: Tensor, cut_values: Tensor, truncated: Tensor) -> Tensor:
    """The value after each step: the next row's, except at a cut, where it is in `cut_values`."""
    _check_same_shape(values, truncated)
    cuts = tf.concat([truncated[:-1], tf.ones_like(truncated[-1:])], axis=0)
    shifted = tf.concat([values[1:], values[-1:]], axis=0)
    return tf.stop_gradient(tf.tensor_scatter_nd_update(shifted, tf.where(cuts), cut_values))


def generalized_advantages(
    values: Tensor,
    next_values: Tensor,
    rewards: Tensor,
    terminated: Tensor,
    truncated: Tensor,
    gamma: float,
    lambda_: float,
) -> Tensor:
    """GAE (Schulman et al. 2016, eq. 16). A truncation bootstraps, but passes nothing back."""
    _check_same_shape(values, next_values, rewards, terminated, truncated)
    errors = rewards + tf.where(terminated, 0.0, gamma * next_values) - values
    decays = tf.where(terminated | truncated, 0.0, gamma * lambda_)
    return _discounted_sums(tf.stop_gradient(errors), decays, values.shape[0])


def _discounted_sums(terms: Tensor, decays: Tensor, length: int) -> Tensor:
    """x[t] = terms[t] + decays[t] * x[t + 1], with x[T] = 0.

    Each pass doubles the span that is summed, so T steps take log2(T) passes and no graph loop.
    """
    span = 1
    while span < length:
        padding = [[0, span], [0, 0]]
        terms += decays * tf.pad(terms[span:], padding)
        decays *= tf.pad(decays[span:], padding)
        span *= 2
    return terms
