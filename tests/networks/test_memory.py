"""The LSTM: what acts is what learns, and it remembers."""

import copy

import numpy as np
import pytest

import asyncrl
from asyncrl.backend.framework import tf
from asyncrl.envs.policies import SOLE
from asyncrl.learning.actor import Actor
from asyncrl.networks.layers import Recurrent
from tests.support.acting import OWN, started
from tests.support.in_process import Rig

CUE = f"env={OWN}:Cue network.lstm=true network.lstm_units=16 network.hidden=[16]"


@pytest.mark.parametrize(
    ("burn_in", "restarts", "reached"),
    [(0, [0, 0, 0], [1, 1, 1]), (0, [0, 0, 1], [0, 0, 1]), (1, [0, 0, 0], [0, 1, 1])],
)
def test_no_gradient_passes_a_restart_or_the_burn_in(burn_in, restarts, reached):
    x, flags = tf.ones((3, 1)), tf.constant([restarts]) > 0
    with tf.GradientTape() as tape:
        tape.watch(x)
        last = Recurrent(2, burn_in, "lstm")(x, tf.ones((1, 4)), flags)[0][-1]
    assert (tape.gradient(last, x).numpy().ravel() != 0).tolist() == reached


def test_a_learner_sees_a_rollout_as_it_was_acted_though_episodes_end_apart():
    rig = Rig(f"{CUE} algo=impala algo.rollout_length=5")
    rig.networks.load("main", np.random.default_rng(0).normal(0, 0.3, rig.layout.size).astype("f"))
    actor = Actor(0, rig.replica(), started(f"{OWN}:Cue", 6), np.random.default_rng(0))
    first, second = (copy.deepcopy(actor.unroll(0, 0, 0)[0][0].trajectory) for _ in range(2))
    assert second.restarts[1:].tolist() == second.terminated[:-1].tolist()
    assert 0 < second.restarts[0].sum() < 6

    def replay(batch):
        outputs = rig.algorithm.unroll(rig.networks.of(SOLE)[0], batch)
        return {**outputs, "next": rig.algorithm.outcomes(rig.networks.online, batch, outputs)[0]}

    before, after = map(rig.networks.trace(replay), (first, second))
    assert after["preferences"] == pytest.approx(second.policy["preferences"], abs=1e-5)
    going_on = ~second.restarts[0]
    assert before["next"][-1, going_on] == pytest.approx(after["value"][0, going_on], abs=1e-5)


@pytest.mark.parametrize(
    ("algo", "least", "most"),
    [
        ("a3c", 0.9, 1),
        ("impala topology=workers", 0.9, 1),
        ("ppo topology=workers algo.batch_size=64 algo.epochs=2 algo.minibatches=2", 0.9, 1),
        ("acer replay.warmup=0 replay.ratio=1 replay.batch_size=64", 0.9, 1),
        ("dqn algo.burn_in=2 replay=prioritized replay.warmup=0 replay.ratio=4", 0.9, 1),
        ("a3c network.lstm=false", 0.3, 0.7),
    ],
)
def test_a_cue_is_remembered(tmp_path, algo, least, most):
    rig = Rig(
        f"{CUE} env.reward_scale=1 algo.rollout_length=4 optimizer.learning_rate=0.01 steps=10k "
        f"algo={algo}"
    )
    rig.train()
    path = rig.save(tmp_path / "model.h5")
    assert least <= asyncrl.evaluate(path, episodes=100, policy="greedy", trust=True).mean <= most
    if most == 1:
        agent = asyncrl.load(path, policy="greedy")
        for cue in (0, 1, 0):
            agent.reset()
            assert [agent.act(seen) for seen in (cue, 2)][-1] == cue
