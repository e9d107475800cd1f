"""Losses against literal values, with linear networks whose weights are set by the test."""

import math

import numpy as np
import pytest

from asyncrl.errors import RunError
from asyncrl.rl.trajectory import Transitions
from tests.support.in_process import RAW, TOYS, Rig
from tests.support.trajectories import column, trajectory

LINEAR = f"network.hidden=[] {RAW} algo.gamma=0.9 optimizer.max_grad_norm=null"
COUNTER = f"env={TOYS}:Counter {LINEAR}"


def two_steps(rewards, **flags):
    zeros = np.zeros((2, 1, 1), np.float32)
    return trajectory(zeros, zeros, column(*rewards), terminated=True, **flags)


def test_a3c_gradients():
    rig = Rig(f"{COUNTER} algo.rollout_length=2 algo.value_weight=0.25 algo.entropy_weight=1")
    rig.set_weights({"value/bias": 1})
    gradient, statistics = rig.differentiate(two_steps([4, 0]))
    # Action 0 has advantage 3 and action 1 has -1; a uniform policy's entropy is at its peak.
    assert gradient["logits/bias"] == pytest.approx([-1, 1])
    assert gradient["value/bias"] == pytest.approx([-0.5])  # None of it is the policy's.
    assert statistics["entropy"] == pytest.approx(math.log(2))


def test_a3c_ignores_reset_rows():
    rig = Rig(f"{COUNTER} algo.rollout_length=2")
    rig.set_weights({})
    gradient, _ = rig.differentiate(two_steps([4, 999], valid=column(1, 0)))
    assert gradient["logits/bias"] == pytest.approx([-2, 2])
    assert gradient["value/bias"] == pytest.approx([-4])


def test_a3c_can_normalize_advantages():
    rig = Rig(f"{COUNTER} algo.rollout_length=2 algo.normalize_advantages=true")
    rig.set_weights({})
    gradient, _ = rig.differentiate(two_steps([30, 10]))
    assert gradient["logits/bias"] == pytest.approx([-0.5, 0.5])
    assert gradient["value/bias"] == pytest.approx([-20])


def test_the_entropy_bonus_widens_the_gaussian():
    rig = Rig(f"env={TOYS}:Aim {LINEAR} algo.rollout_length=1 algo.entropy_weight=0.5")
    rig.set_weights({})
    steps = trajectory(column(8), column(7), column(0), terminated=True)
    gradient, _ = rig.differentiate(steps._replace(actions=np.ones((1, 1, 3), np.float32)))
    assert gradient["spread/log_std"].tolist() == [-0.5] * 3


def transitions(returns, weights):
    zeros = {"observation": np.zeros((2, 1), np.float32)}
    discounts = np.float32([0.5, 0.5])
    return Transitions(
        zeros, np.array([0, 1]), np.float32(returns), discounts, zeros, np.float32(weights)
    )


@pytest.mark.parametrize(("double", "priorities"), [("true", [5, 4]), ("false", [10, 9])])
def test_dqn_targets(double, priorities):
    rig = Rig(f"{COUNTER} algo=dqn algo.dueling=false algo.double={double}")
    rig.set_weights({"q/bias": [0, 1]}, target={"q/bias": [20, 10]})
    networks = rig.networks

    def errors(batch):
        return {"": rig.algorithm.loss("main", networks.online, networks.targets, batch).priorities}

    assert networks.trace(errors)(transitions([0, 0], [1, 1]))[""].tolist() == priorities


def test_dqn_weights_its_loss_and_clips_its_errors():
    rig = Rig(f"{COUNTER} algo=dqn algo.dueling=false")
    rig.set_weights({})
    gradient, statistics = rig.differentiate(transitions([0.5, 9], [1, 0.5]))
    assert gradient["q/bias"].tolist() == [-0.25, -0.25]
    assert statistics["q_loss"] == (0.125 + 0.5 * 8.5) / 2


def test_the_dueling_head_centres_its_advantages():
    rig = Rig(f"{COUNTER} algo=dqn")
    rig.set_weights({"advantage/bias": [1, 5], "value/bias": 10})
    assert rig.outputs(rig.spaces.allocate(1))["q"].tolist() == [[8, 12]]


def test_gradients_are_clipped_as_a_whole():
    rig = Rig(f"{COUNTER} algo=dqn algo.dueling=false optimizer.max_grad_norm=0.1")
    rig.set_weights({})
    gradient, statistics = rig.differentiate(transitions([0.6, 0.8], [1, 1]))
    assert gradient["q/bias"] == pytest.approx([-0.06, -0.08])
    assert statistics["gradient_norm"] == pytest.approx(0.5)


def test_a_gradient_that_overflows_is_never_applied():
    rig = Rig(f"{COUNTER} env.kwargs.reward=1e37 steps=100k")
    with pytest.raises(RunError, match="gradients keep being NaN or infinite"):
        rig.train()
    assert rig.store.snapshot().updates == 0
