"""DDPG, TD3 and SAC against values worked out by hand, with linear networks."""

import math

import numpy as np
import pytest

from asyncrl.backend.framework import tf
from asyncrl.rl.distributions import SquashedGaussian
from asyncrl.rl.trajectory import Transitions
from tests.support.in_process import RAW, TOYS, Rig

LINEAR = f"env={TOYS}:SmoothCounter {RAW} network.hidden=[]"
ACTION = [[0], [1]]
"""A critic's kernel that makes its value the action."""


def transitions(size=1, action=0.0, weight=1.0):
    """A return of 1, and a discount of 0.5."""
    zeros, ones = {"observation": np.zeros((size, 1), np.float32)}, np.ones(size, np.float32)
    return Transitions(zeros, action * ones[:, None], ones, ones / 2, zeros, weight * ones)


def errors(rig, batch):
    online, targets = rig.networks.online, rig.networks.targets
    loss = rig.networks.trace(lambda b: {"": rig.algorithm.loss("critic", online, targets, b)[2]})
    return loss(batch)[""]


def test_td3_bootstraps_from_the_lesser_target_critic_at_the_target_actors_action():
    rig = Rig(f"{LINEAR} algo=td3 algo.smoothing=0")
    target = {"critic0_q/bias": 5, "critic1_q/bias": 3, "critic1_q/kernel": ACTION}
    rig.set_weights({"critic1_q/bias": 1}, {**target, "mean/bias": math.atanh(0.5)})
    gradient, _ = rig.differentiate(transitions(action=7.0, weight=0.5))
    # The target is 1 + 3.5 / 2, and the action counts as the 1 that the environment got.
    assert gradient["critic0_q/kernel"].ravel() == pytest.approx([0, -0.5 * 2.75])
    assert gradient["critic1_q/bias"] == pytest.approx([-0.5 * 1.75])
    assert errors(rig, transitions()) == pytest.approx([2.25])


def test_smoothing_noise_is_clipped_and_so_is_the_action():
    rig = Rig(f"{LINEAR} algo=td3 algo.critics=1 algo.smoothing=0.4 algo.smoothing_clip=0.4")
    rig.set_weights({}, {"critic0_q/kernel": ACTION, "mean/bias": math.atanh(0.8)})
    actions = 2 * (errors(rig, transitions(20_000)) - 1)
    assert (actions.min(), actions.max()) == pytest.approx((0.4, 1), abs=1e-5)
    shares = [np.isclose(actions, edge, atol=1e-5).mean() for edge in (0.4, 1)]
    assert shares == pytest.approx([0.159, 0.309], abs=0.01)  # Beyond -1 σ, and beyond σ / 2.


def test_the_actor_climbs_the_first_critic_on_every_third_batch():
    rig = Rig(f"{LINEAR} algo=td3 algo.policy_delay=3 algo.target_rate=0.875")
    weights = {"critic0_q/kernel": [[0], [4]], "critic1_q/kernel": -9, "mean/bias": math.atanh(0.5)}
    rig.set_weights(weights)
    gradients = [rig.differentiate(transitions())[0] for _ in range(3)]
    assert ["mean/bias" in gradient for gradient in gradients] == [False, False, True]
    assert gradients[2]["mean/bias"] == pytest.approx([-4 * 0.75])
    assert rig.algorithm.targets == {"actor": 0.875, "critic": 0.5}


def test_a_squashed_sample_has_the_density_of_its_change_of_variables():
    mean, log_std, noise = (tf.constant([row]) for row in ([0.5, 30], [math.log(2), 0], [0.25, 0]))
    actions, log_probability = SquashedGaussian(
        {"unsquashed_mean": mean, "log_std": log_std}
    ).reparameterize(noise)
    assert actions.numpy()[0] == pytest.approx([0.761594, 1])
    # N(1; 0.5, 2) = 0.193334 over 1 - tanh² 1 = 0.419974; and 0.398942 over 4 exp(-60).
    expected = math.log(0.193334 / 0.419974) + math.log(0.398942 / 4) + 60
    assert log_probability.numpy() == pytest.approx([expected])


NARROW = {"spread/bias": -50, "log_temperature/value": math.log(0.5)}
ENTROPY = -5 + 0.5 * math.log(2 * math.pi * math.e)
"""Of the narrowest policy, which tanh hardly bends: -3.581."""


@pytest.mark.parametrize(("learned", "temperature"), [("true", 0.5), ("false", 0.25)])
def test_sac_adds_the_entropy_to_the_value_and_tunes_its_temperature(learned, temperature):
    rig = Rig(
        f"{LINEAR} algo=sac algo.temperature=0.25 algo.learn_temperature={learned} "
        "algo.target_entropy=-2"
    )
    critics = {"critic0_q/bias": 9, "critic1_q/kernel": [[0], [3]]}
    rig.set_weights({**NARROW, **critics}, {"critic0_q/bias": 20, "critic1_q/bias": 30})
    gradient, statistics = rig.differentiate(transitions(20_000))
    target = 1 + 0.5 * (20 + temperature * ENTROPY)
    assert gradient["critic1_q/bias"] == pytest.approx([-target], abs=0.01)
    assert gradient["mean/bias"] == pytest.approx([-3], abs=0.01)  # Up the lesser critic.
    assert statistics["entropy"] == pytest.approx(ENTROPY, abs=0.02)
    rise = -2 - ENTROPY if learned == "true" else 0
    assert gradient["log_temperature/value"] == pytest.approx([-rise], abs=0.02)
