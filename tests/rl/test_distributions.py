import math

import numpy as np
import pytest

from asyncrl.backend.framework import tf
from asyncrl.rl.distributions import distribution_of, entropy, log_probability
from asyncrl.rl.exploration import Behaviour


def test_extreme_logits_stay_finite():
    logits = tf.constant([[100.0, -100.0]])
    with tf.GradientTape() as tape:
        tape.watch(logits)
        choice = distribution_of({"preferences": logits})
        unlikely = choice.log_probability(tf.constant([1]))
        total = unlikely + choice.entropy()
    assert unlikely.numpy().tolist() == [-200]
    assert tape.gradient(total, logits).numpy().tolist() == [[-1, 1]]


def test_softmax_entropy():
    logits = tf.math.log([[0.5, 0.25, 0.25]]) + 3
    assert entropy({"preferences": logits}).numpy() == pytest.approx([1.5 * math.log(2)])


def test_several_choices_are_independent():
    chances = np.float32([[[0.5, 0.5], [0.2, 0.8]]])
    choices = distribution_of({"branches": tf.math.log(chances)})
    assert np.exp(choices.log_probability(tf.constant([[1, 0]]))) == pytest.approx([0.1])
    assert choices.entropy().numpy() == pytest.approx([0.693147 + 0.500402])
    assert distribution_of({"branches": chances}).mode().tolist() == [[0, 1]]


def test_a_gaussian_of_three_dimensions():
    outputs = {"mean": tf.constant([[0.0, 1, 0]]), "log_std": tf.math.log([[1.0, 2, 1]])}
    # -(0 + 0.5 + 8) - ln 2 - 1.5 ln 2π
    np.testing.assert_allclose(log_probability(outputs, [[0.0, 3, 4]]), [-11.949963], rtol=1e-6)
    # ln 2 + 1.5 ln 2πe
    np.testing.assert_allclose(entropy(outputs), [4.949963], rtol=1e-6)


def test_a_mixed_action_has_the_product_of_its_parts_probabilities():
    choices = np.log(np.float32([[[0.2, 0.8]]]))
    outputs = {"choices": choices, "mean": np.float32([[1]]), "log_std": np.float32([[0]])}
    # ln 0.8 - 2 - 0.5 ln 2π
    np.testing.assert_allclose(log_probability(outputs, [[1.0, 3]]), [-3.142082], rtol=1e-6)
    np.testing.assert_allclose(entropy(outputs), [0.500402 + 1.418939], rtol=1e-6)
    assert distribution_of(outputs).mode().tolist() == [[1, 1]]


@pytest.mark.parametrize(
    ("behaviour", "means", "deviation"),
    [
        (Behaviour("greedy"), [1, 0.5], 0),
        (Behaviour("softmax"), [0.8, 0.5], 0),
        (Behaviour("gaussian"), [0.8, 0.5], 1),
        (Behaviour("greedy", epsilon=1.0), [0.5, 0], 3**-0.5),
    ],
)
def test_how_a_mixed_action_is_sampled(behaviour, means, deviation):
    rows = np.ones((10_000, 1), np.float32)
    outputs = {"choices": rows[..., None] * np.log([0.2, 0.8]), "mean": rows / 2, "log_std": 0}
    actions = distribution_of(outputs).sample(behaviour, np.random.default_rng(0), None)
    assert actions.mean(axis=0) == pytest.approx(means, abs=0.03)
    assert actions[:, 1].std() == pytest.approx(deviation, abs=0.03)
