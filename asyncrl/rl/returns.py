"""Return estimators on time-major [T, B] tensors. No gradient flows through their results."""

from typing import NamedTuple

from asyncrl.backend.framework import Tensor, tf
from asyncrl.rl.trajectory import Trajectory


def _check_same_shape(*tensors: Tensor) -> None:
    for tensor in tensors:
        tensor.shape.assert_has_rank(2)
        tensor.shape.assert_is_compatible_with(tensors[0].shape)


def bootstrap_rows(truncated: Tensor) -> Tensor:
    """The truncations and the last row, whose next observation is not in the row below."""
    return tf.concat([truncated[:-1], tf.ones_like(truncated[-1:])], axis=0)


def next_values(values: Tensor, bootstrap_values: Tensor, truncated: Tensor) -> Tensor:
    """The value after each step. It is in the next row, or else in `bootstrap_values`."""
    _check_same_shape(values, truncated)
    rows = tf.where(bootstrap_rows(truncated))
    shifted = tf.concat([values[1:], values[-1:]], axis=0)
    return tf.stop_gradient(tf.tensor_scatter_nd_update(shifted, rows, bootstrap_values))


class Outcomes(NamedTuple):
    """What came of each step. A truncation bootstraps, but passes nothing back."""

    next_values: Tensor
    rewards: Tensor
    terminated: Tensor
    truncated: Tensor

    def errors(self, values: Tensor, gamma: float) -> Tensor:
        """One-step temporal differences."""
        _check_same_shape(values, *self)
        targets = self.rewards + tf.where(self.terminated, 0.0, gamma * self.next_values)
        return tf.stop_gradient(targets - values)

    def within_episodes(self, decays: Tensor) -> Tensor:
        return tf.where(self.terminated | self.truncated, 0.0, decays)


def outcomes_of(batch: Trajectory, values: Tensor, bootstrap_values: Tensor) -> Outcomes:
    """Built from the values of the batch's `observations` and of its `bootstrap_observations`."""
    following = next_values(values, bootstrap_values, batch.truncated)
    return Outcomes(following, batch.rewards, batch.terminated, batch.truncated)


def n_step_targets(outcomes: Outcomes, gamma: float, n: int) -> Tensor:
    """Up to `n` rewards and the value after them; fewer before an ending or the last row."""
    targets = shortest = outcomes.errors(tf.zeros_like(outcomes.rewards), gamma)
    stops = outcomes.terminated | bootstrap_rows(outcomes.truncated)
    for _ in range(n - 1):
        targets = tf.where(stops, shortest, outcomes.rewards + gamma * _a_step_later(targets))
    return targets


def generalized_advantages(
    values: Tensor, outcomes: Outcomes, gamma: float, lambda_: float
) -> Tensor:
    """GAE (Schulman et al. 2016, eq. 16)."""
    errors = outcomes.errors(values, gamma)
    return _discounted_sums(errors, outcomes.within_episodes(gamma * lambda_), values.shape[0])


class VTrace(NamedTuple):
    targets: Tensor
    advantages: Tensor
    """The advantages for the policy gradient, multiplied by the clipped ratio."""


def vtrace(
    values: Tensor,
    outcomes: Outcomes,
    ratios: Tensor,
    gamma: float,
    lambda_: float,
    rho_clip: float,
    trace_clip: float,
) -> VTrace:
    """V-trace (Espeholt et al. 2018, eq. 1 and remark 2). On-policy its advantages are GAE."""
    _check_same_shape(values, ratios)
    errors, decays = outcomes.errors(values, gamma), outcomes.within_episodes(gamma * lambda_)
    rhos = tf.minimum(ratios, rho_clip)
    traces = decays * tf.minimum(ratios, trace_clip)
    corrections = _discounted_sums(rhos * errors, traces, values.shape[0])
    advantages = rhos * (errors + decays * _a_step_later(corrections))
    return VTrace(tf.stop_gradient(values + corrections), tf.stop_gradient(advantages))


def retrace(
    q_taken: Tensor, outcomes: Outcomes, ratios: Tensor, gamma: float, lambda_: float
) -> Tensor:
    """Targets for the actions taken (Munos et al. 2016; Wang et al. 2017, eq. 5)."""
    _check_same_shape(q_taken, ratios)
    errors = outcomes.errors(q_taken, gamma)
    decays = outcomes.within_episodes(gamma * lambda_ * _a_step_later(tf.minimum(ratios, 1.0)))
    return tf.stop_gradient(q_taken + _discounted_sums(errors, decays, q_taken.shape[0]))


def _a_step_later(x: Tensor) -> Tensor:
    """x[t + 1] for each t, with 0 after the last step."""
    return tf.pad(x[1:], [[0, 1], [0, 0]])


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
