import numpy as np
import pytest

from asyncrl.rl.distributions import ILLEGAL, distribution_of
from asyncrl.rl.exploration import Behaviour, final_epsilon, ladder_share


def choose(behaviour, **outputs):
    rows = {name: np.tile(np.float32(row), (40_000, 1)) for name, row in outputs.items()}
    return distribution_of(rows).sample(behaviour, np.random.default_rng(0), None)


@pytest.mark.parametrize(
    ("behaviour", "shares"),
    [
        (Behaviour("softmax"), [0.1, 0.6, 0.3]),
        (Behaviour("greedy"), [0, 1, 0]),
        (Behaviour("greedy", 0.3), [0.1, 0.8, 0.1]),
        (Behaviour("softmax", 1.0), [1 / 3] * 3),
    ],
)
def test_discrete_choices(behaviour, shares):
    actions = choose(behaviour, preferences=np.log([0.1, 0.6, 0.3]))
    assert np.bincount(actions, minlength=3) / len(actions) == pytest.approx(shares, abs=0.01)


@pytest.mark.parametrize(
    ("behaviour", "shares"),
    [(Behaviour("softmax"), [0.25, 0.75]), (Behaviour("greedy", 0.4), [0.2, 0.8])],
)
def test_a_masked_option_is_never_chosen(behaviour, shares):
    actions = choose(behaviour, preferences=[0, ILLEGAL, np.log(3)])
    assert 1 not in actions
    assert np.bincount(actions)[::2] / len(actions) == pytest.approx(shares, abs=0.01)


def test_continuous_choices():
    outputs = {"mean": [5, -3], "log_std": np.log([2, 0.5])}
    sampled = choose(Behaviour("gaussian"), **outputs)
    assert sampled.mean(axis=0) == pytest.approx([5, -3], abs=0.03)
    assert sampled.std(axis=0) == pytest.approx([2, 0.5], abs=0.03)
    mixed = choose(Behaviour("greedy", 0.25), **outputs)
    is_mean = (mixed == [5, -3]).all(axis=1)
    assert is_mean.mean() == pytest.approx(0.75, abs=0.01)
    assert np.abs(mixed[~is_mean]).max() <= 1


def test_a_squashed_policy_adds_its_noise_before_tanh():
    outputs = {"unsquashed_mean": [1], "log_std": np.log([0.6])}
    assert choose(Behaviour("greedy"), **outputs)[0] == pytest.approx([0.761594])
    before = np.arctanh(choose(Behaviour("gaussian", noise=0.5), **outputs))
    assert (before.mean(), before.std()) == pytest.approx((1, 0.3), abs=0.01)


def test_the_ladder_is_that_of_ape_x():
    rates = [0.4 * ladder_share(0.4**-7, worker, 8) for worker in range(8)]
    assert rates == pytest.approx([0.4**power for power in (8, 7, 6, 5, 4, 3, 2, 1)])
    assert ladder_share(100, 0, 1) == 0.1


def test_each_worker_has_an_epsilon_of_its_own():
    assert [final_epsilon(0.2, 0.5, worker, 3) for worker in range(3)] == pytest.approx(
        [0.2, 0.3, 0.6]
    )
    assert final_epsilon(0.2, 0.5, 0, 1) == 0.2
