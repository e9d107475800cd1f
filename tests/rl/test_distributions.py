import math

import numpy as np
import pytest

from asyncrl.backend.framework import tf
from asyncrl.rl import distributions


def test_extreme_logits_stay_finite():
    logits = tf.constant([[100.0, -100.0]])
    with tf.GradientTape() as tape:
        tape.watch(logits)
        log_probability = distributions.softmax_log_probability(logits, tf.constant([1]))
        total = log_probability + distributions.softmax_entropy(logits)
    assert log_probability.numpy().tolist() == [-200]
    assert tape.gradient(total, logits).numpy().tolist() == [[-1, 1]]


def test_softmax_entropy():
    logits = tf.math.log([[0.5, 0.25, 0.25]]) + 3
    assert distributions.softmax_entropy(logits).numpy() == pytest.approx([1.5 * math.log(2)])


def test_a_gaussian_of_three_dimensions():
    mean, log_std = tf.constant([[0.0, 1, 0]]), tf.math.log([[1.0, 2, 1]])
    log_probability = distributions.gaussian_log_probability(mean, log_std, [[0.0, 3, 4]])
    # -(0 + 0.5 + 8) - ln 2 - 1.5 ln 2π
    np.testing.assert_allclose(log_probability, [-11.949963], rtol=1e-6)
    # ln 2 + 1.5 ln 2πe
    np.testing.assert_allclose(distributions.gaussian_entropy(log_std), [4.949963], rtol=1e-6)
