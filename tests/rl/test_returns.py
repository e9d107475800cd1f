import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from asyncrl.backend.framework import tf
from asyncrl.rl.returns import (
    Outcomes,
    generalized_advantages,
    n_step_targets,
    next_values,
    retrace,
    vtrace,
)


def tensors(*columns):
    return [tf.constant(np.array(c, bool if type(c[0]) is bool else "f")[:, None]) for c in columns]


def steps(*columns):
    """Values, next values, rewards, terminated, truncated and any ratios, as arguments."""
    values, *rest = tensors(*columns)
    return values, Outcomes(*rest[:4]), *rest[4:]


def test_next_values_come_from_the_cuts_in_row_major_order():
    values = tf.constant([[1.0, 2], [3, 4], [5, 6]])
    truncated = tf.constant([[False, True], [True, False], [False, True]])
    result = next_values(values, tf.constant([10.0, 20, 30, 40]), truncated)
    assert result.numpy().tolist() == [[3, 10], [20, 6], [30, 40]]


@pytest.mark.parametrize(
    ("n", "terminated", "truncated", "expected"),
    [
        (1, None, None, [5, 10, 15, 20]),
        (2, None, None, [6, 9.5, 13, 20]),
        (3, None, None, [5.75, 8.5, 13, 20]),
        (3, 1, None, [2, 2, 13, 20]),
        (3, None, 1, [6, 10, 13, 20]),
    ],
)
def test_n_step_targets(n, terminated, truncated, expected):
    endings = ([t == step for t in range(4)] for step in (terminated, truncated))
    outcomes = Outcomes(*tensors([8, 16, 24, 32], [1, 2, 3, 4], *endings))
    assert n_step_targets(outcomes, 0.5, n).numpy().ravel().tolist() == expected


@pytest.mark.parametrize(
    ("terminated", "truncated", "expected"),
    [
        # Errors are 1 + 0.5 * [4, 6, 8] - [2, 4, 6] = [1, 0, -1], and they decay by 0.25.
        ([False] * 3, [False] * 3, [0.9375, -0.25, -1]),
        ([False] * 3, [False, True, False], [1, 0, -1]),
        ([False, True, False], [False] * 3, [0.25, -3, -1]),
    ],
)
def test_literal_advantages(terminated, truncated, expected):
    inputs = steps([2, 4, 6], [4, 6, 8], [1, 1, 1], terminated, truncated)
    assert generalized_advantages(*inputs, 0.5, 0.5).numpy().ravel().tolist() == expected


@given(st.integers(1, 37), st.floats(0, 1), st.floats(0, 1), st.integers(0, 999))
def test_advantages_equal_the_papers_forward_sum(length, gamma, lambda_, seed):
    rng = np.random.default_rng(seed)
    values, following, rewards = rng.normal(size=(3, length))
    terminated, truncated = rng.random((2, length)) < 0.1
    errors = rewards + gamma * following * ~terminated - values
    expected = []
    for t in range(length):
        end = next((k for k in range(t, length) if terminated[k] or truncated[k]), length - 1)
        expected.append(sum((gamma * lambda_) ** (k - t) * errors[k] for k in range(t, end + 1)))
    inputs = steps(values, following, rewards, terminated.tolist(), truncated.tolist())
    result = generalized_advantages(*inputs, gamma, lambda_)
    np.testing.assert_allclose(result.numpy().ravel(), expected, atol=1e-4)


NEVER = [False] * 3
SECOND = [False, True, False]


@pytest.mark.parametrize(
    ("terminated", "truncated", "settings", "targets", "advantages"),
    [
        # The errors are those above, and the ratios 0.5, 2 and 3. Settings: λ, then the clips.
        (NEVER, NEVER, (1, 2, 1), [2.25, 3, 4], [0.25, -2, -2]),
        (NEVER, NEVER, (1, 1, 0.25), [2.484375, 3.875, 5], [0.46875, -0.5, -1]),
        (NEVER, NEVER, (0.5, 1, 1), [2.46875, 3.75, 5], [0.46875, -0.25, -1]),
        (NEVER, SECOND, (1, 1, 1), [2.5, 4, 5], [0.5, 0, -1]),
        (SECOND, NEVER, (1, 1, 1), [1.75, 1, 5], [-0.25, -3, -1]),
    ],
)
def test_literal_vtrace(terminated, truncated, settings, targets, advantages):
    inputs = steps([2, 4, 6], [4, 6, 8], [1, 1, 1], terminated, truncated, [0.5, 2, 3])
    result = vtrace(*inputs, 0.5, *settings)
    assert [x.numpy().ravel().tolist() for x in result] == [targets, advantages]


@pytest.mark.parametrize(("ratio", "advantage"), [(1, -0.2), (0.5, -0.1), (7, -0.2)])
def test_vtrace_takes_nothing_from_the_episode_after_a_cut(ratio, advantage):
    inputs = steps([2, 50], [2, 50], [0, 0], [False, False], [True, False], [ratio, 1])
    assert vtrace(*inputs, 0.9, 1, 1, 1).advantages[0, 0].numpy() == pytest.approx(advantage)


@pytest.mark.parametrize(
    ("terminated", "truncated", "lambda_", "targets"),
    [
        # By eq. 5 of the ACER paper: the second is 1 + 0.5 * (min(1, 3) * (5 - 6) + 5).
        (NEVER, NEVER, 1, [2.25, 3, 5]),
        (NEVER, NEVER, 0.5, [2.40625, 3.25, 5]),
        (NEVER, SECOND, 1, [2.375, 3.5, 5]),
        (SECOND, NEVER, 1, [1.75, 1, 5]),
    ],
)
def test_literal_retrace(terminated, truncated, lambda_, targets):
    inputs = steps([2, 4, 6], [3, 5, 8], [1, 1, 1], terminated, truncated, [9, 0.5, 3])
    assert retrace(*inputs, 0.5, lambda_).numpy().ravel().tolist() == targets


@given(st.integers(1, 21), st.floats(0, 1), st.floats(0.1, 3), st.integers(0, 999))
def test_vtrace_and_retrace_equal_their_papers_forward_sums(length, lambda_, clip, seed):
    rng = np.random.default_rng(seed)
    values, following, rewards = rng.normal(size=(3, length))
    ratios, (terminated, truncated) = rng.lognormal(size=length), rng.random((2, length)) < 0.1
    errors = rewards + 0.9 * following * ~terminated - values
    traces, expected = 0.9 * lambda_ * np.minimum(ratios, 1), np.tile(values, (2, 1))
    for t in range(length):
        for k in range(t, length):
            expected[0, t] += traces[t:k].prod() * min(clip, ratios[k]) * errors[k]
            expected[1, t] += traces[t + 1 : k + 1].prod() * errors[k]
            if terminated[k] or truncated[k]:
                break
    inputs = steps(values, following, rewards, terminated.tolist(), truncated.tolist(), ratios)
    results = [vtrace(*inputs, 0.9, lambda_, clip, 1).targets, retrace(*inputs, 0.9, lambda_)]
    np.testing.assert_allclose(np.squeeze(results, -1), expected, atol=1e-4)


def test_no_gradient_flows_through_advantages():
    values, rewards, flags = tensors([1, 2], [1, 1], [False, False])
    with tf.GradientTape() as tape:
        tape.watch(values)
        advantages = generalized_advantages(
            values, Outcomes(values, rewards, flags, flags), 0.9, 0.9
        )
    assert tape.gradient(advantages, values) is None


def test_shapes_that_would_broadcast_are_refused():
    values, flags = tensors([1, 2], [False, False])
    with pytest.raises(ValueError, match="incompatible"):
        generalized_advantages(values, Outcomes(values, tf.ones([1, 2]), flags, flags), 0.9, 0.9)
