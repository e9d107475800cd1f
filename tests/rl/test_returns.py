import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from asyncrl.backend.framework import tf
from asyncrl.rl.returns import generalized_advantages, next_values


def tensors(*columns):
    return [tf.constant(np.array(c, bool if type(c[0]) is bool else "f")[:, None]) for c in columns]


def test_next_values_come_from_the_cuts_in_row_major_order():
    values = tf.constant([[1.0, 2], [3, 4], [5, 6]])
    truncated = tf.constant([[False, True], [True, False], [False, True]])
    result = next_values(values, tf.constant([10.0, 20, 30, 40]), truncated)
    assert result.numpy().tolist() == [[3, 10], [20, 6], [30, 40]]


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
    inputs = tensors([2, 4, 6], [4, 6, 8], [1, 1, 1], terminated, truncated)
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
    inputs = tensors(values, following, rewards, terminated.tolist(), truncated.tolist())
    result = generalized_advantages(*inputs, gamma, lambda_)
    np.testing.assert_allclose(result.numpy().ravel(), expected, atol=1e-4)


def test_no_gradient_flows_through_advantages():
    values, rewards, flags = tensors([1, 2], [1, 1], [False, False])
    with tf.GradientTape() as tape:
        tape.watch(values)
        advantages = generalized_advantages(values, values, rewards, flags, flags, 0.9, 0.9)
    assert tape.gradient(advantages, values) is None


def test_shapes_that_would_broadcast_are_refused():
    values, flags = tensors([1, 2], [False, False])
    with pytest.raises(ValueError, match="incompatible"):
        generalized_advantages(values, values, tf.ones([1, 2]), flags, flags, 0.9, 0.9)
