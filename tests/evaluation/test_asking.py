"""Asking an agent about a batch of observations."""

import numpy as np
import pytest
from gymnasium.vector.utils import concatenate, create_empty_array

import asyncrl
from tests.support.acting import OWN
from tests.support.habit_envs import HABITS
from tests.support.in_process import Rig
from tests.support.own_envs import Bazaar

STATES = np.float32([[0, 1], [1, 2], [1, 4]])


def test_probabilities_and_values_by_hand(tmp_path):
    rig = Rig(f"env={HABITS}:MaskedByMethod network.hidden=[] env.reward_scale=0.5")
    rig.set_weights({"logits/bias": np.log([1, 2, 5]), "value/bias": 3})
    agent, masks = (
        asyncrl.load(rig.save(tmp_path / "x.h5"), seed=0),
        [[1, 1, 0], [1, 0, 1], [1] * 3],
    )
    wanted = np.array([[1 / 3, 2 / 3, 0], [1 / 6, 0, 5 / 6], [1 / 8, 2 / 8, 5 / 8]])
    assert agent.probabilities(STATES, action_masks=masks) == pytest.approx(wanted)
    assert agent.values(STATES, action_masks=masks).tolist() == [6, 6, 6]
    actions = agent.act_batch([STATES[1]] * 3000, action_masks=[masks[1]] * 3000)
    assert np.bincount(actions) / 3000 == pytest.approx(wanted[1], abs=0.03)
    greedy = asyncrl.load(tmp_path / "x.h5", policy="greedy", epsilon=0.5)
    assert greedy.probabilities(STATES[:1], action_masks=masks[:1]).tolist() == [[0.25, 0.75, 0]]
    assert agent.values([], action_masks=[]).shape == (0,)
    for batch, given in ((STATES, None), (STATES[0], masks[:2]), (STATES, masks[:2]), (7, masks)):
        with pytest.raises(asyncrl.InputError, match=r"action_masks|one row for each"):
            agent.values(batch, action_masks=given)


def test_the_value_of_q_learning_is_that_of_the_best_legal_action(tmp_path):
    rig = Rig(f"env={HABITS}:MaskedByMethod network.hidden=[] algo=dqn algo.dueling=false")
    rig.set_weights({"q/bias": [1, 2, 5]})
    agent, masks = asyncrl.load(rig.save(tmp_path / "x.h5")), [[1, 1, 0], [1, 0, 1], [1, 0, 0]]
    assert agent.values(STATES, action_masks=masks).tolist() == [2, 5, 1]


def test_values_are_in_the_units_of_the_rewards(tmp_path):
    rig = Rig(
        f"env={HABITS}:Echo env.kwargs.pay=0 env.reset_options.bonus=1000 steps=12k "
        "algo.gamma=0.5 envs_per_worker=4 algo.rollout_length=5 optimizer.learning_rate=0.02 "
        "network.hidden=[]"
    )
    rig.train()
    values = asyncrl.load(rig.save(tmp_path / "x.h5")).values(STATES)
    assert values == pytest.approx([2000] * 3, rel=0.05)


@pytest.mark.parametrize(
    "options",
    [
        "env.kwargs.actions=several network.lstm=true env.frame_stack=2",
        "env.kwargs.actions=bounded algo=sac",
    ],
)
def test_a_batch_in_either_layout_agrees_with_single_observations(tmp_path, options):
    path = Rig(f"env={OWN}:Bazaar network.hidden=[4] {options}").save(tmp_path / "x.h5")
    agent, env = (
        asyncrl.load(path, policy="greedy"),
        Bazaar(actions=options.split()[0].split("=")[1]),
    )
    env.observation_space.seed(0)
    rows = [env.observation_space.sample() for _ in range(4)]
    columns = concatenate(env.observation_space, rows, create_empty_array(env.observation_space, 4))
    singly = [agent.reset() or agent.act(row) for row in rows]
    for batch in (rows, columns):
        assert agent.act_batch(batch) == pytest.approx(np.array(singly), abs=1e-5)
    assert agent.values(rows).shape == (4,) and (agent.values(rows) == agent.values(columns)).all()
    if "several" in options:
        sums = agent.probabilities(rows).sum(axis=1)
        assert sums == pytest.approx([env.action_space.nvec.size] * 4)
        assert agent.probabilities(rows).shape == (4, env.action_space.nvec.sum())
