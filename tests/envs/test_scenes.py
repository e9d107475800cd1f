"""Several agents, who come and go."""

import numpy as np
import pytest

import asyncrl
from asyncrl.envs.factory import make_batch
from asyncrl.errors import InputError, RunError
from asyncrl.learning.actor import Actor
from asyncrl.master.metrics import LearningMetrics, Scores
from asyncrl.rl.exploration import Behaviour
from asyncrl.runs.checkpoint import History
from tests.support.acting import OWN, make_actor, started
from tests.support.in_process import Rig, settle

RELAY = f"env={OWN}:Relay"


def test_each_agent_has_steps_and_an_ending_of_its_own():
    steps, episodes = make_actor(RELAY, 1, 5).unroll(Behaviour("softmax"))
    assert steps.valid.T.tolist() == [[1, 0, 0, 0, 1], [1, 1, 1, 0, 1], [0, 0, 1, 1, 0]]
    assert np.argwhere(steps.terminated).tolist() == [[0, 0], [3, 2], [4, 0]]
    assert np.argwhere(steps.truncated).tolist() == [[2, 1]]
    assert steps.bootstrap_observations["observation"][0] == 15
    assert steps.observations["observation"][2:4, 2, 0].tolist() == [100, 5]
    assert [episode[:2] for episode in episodes] == [(1, 1), (30, 3), (200, 2), (1, 1)]


def test_a_step_limit_cuts_off_all_who_have_acted():
    actor = make_actor(f"{RELAY} env.max_episode_steps=2", 1, 3)
    steps, _ = actor.unroll(Behaviour("softmax"))
    assert np.argwhere(steps.truncated).tolist() == [[1, 1]]
    assert steps.bootstrap_observations["observation"][0] == 10
    assert not steps.valid[:, 2].any()


@pytest.mark.parametrize(
    ("rule", "policies"),
    [
        (None, {"default": ("early_0", "early_1", "late_0")}),
        ("each", {name: (name,) for name in ("early_0", "early_1", "late_0")}),
        ({"*": "a", "early_1": "b"}, {"a": ("early_0", "late_0"), "b": ("early_1",)}),
    ],
)
def test_agents_are_mapped_to_policies(rule, policies):
    found = started(f"{OWN}:Relay", policies=rule).policies
    assert {name: spaces.agents for name, spaces in found.items()} == policies


@pytest.mark.parametrize(
    ("name", "rule", "message"),
    [
        (f"{OWN}:Relay", {"early_*": "a"}, "gives late_0 no policy"),
        (f"{OWN}:Relay", {"*": "a", "lat_0": "b"}, "Did you mean 'late_0'"),
        (f"{OWN}:Relay", {"*": "default", "late_0": "b"}, "name of a run's only policy"),
        (f"{OWN}:Mixed", None, "early_0 and late_0 differ in their spaces"),
        ("mpe2.simple_spread_v4:env", None, "agents take turns"),
    ],
)
def test_a_mapping_that_cannot_work_is_refused(name, rule, message):
    with pytest.raises(InputError, match=message):
        started(name, policies=rule)


def test_each_policy_learns_its_own_values_and_has_its_own_score(tmp_path):
    rig = Rig(
        f"{RELAY} env.policies=each network.hidden=[] envs_per_worker=1 algo.rollout_length=4 "
        "env.reward_scale=1 algo.gamma=0 steps=6"
    )
    rig.set_weights({})
    board, learning, reports = Scores(History()), LearningMetrics(), rig.train()
    board.add(reports)
    learning.add(reports)
    figures = board.row() | learning.take_row()
    scores = {"early_0": 1, "early_1": 30, "late_0": 200}
    assert {name: figures[f"{name}/return_mean"] for name in scores} == scores
    assert [figures[f"{name}/value_loss"] for name in scores] == [1, 100, 10_000]
    assert rig.store.count(0, 0)[:3] == (6, 3, 3)

    path = rig.save(tmp_path / "model.h5")
    result = asyncrl.evaluate(path, episodes=1, trust=True)
    assert result.policy_returns == {name: [score] for name, score in scores.items()}
    assert (result.returns, result.lengths) == ([77], [4])
    agent = asyncrl.load(path)
    assert agent.act([5.0], agent="late_0") in (0, 1)
    with pytest.raises(InputError, match="agent should be one of early_0"):
        agent.act([5.0])


def test_a_truncation_without_an_observation_is_named():
    with pytest.raises(RunError, match="early_1 has not terminated, but has no observation"):
        make_actor(f"env={OWN}:Forgetful", 1, 5).unroll(Behaviour("softmax"))


def test_each_agent_may_keep_its_mask_in_another_place():
    settings, problem = settle(f"env={OWN}:Uneven env.policies=each")
    assert [x.mask for x in problem.policies.values()] == ["observation", "info", "info"]
    assert make_batch(settings.env, 1).policies == problem.policies


@pytest.mark.parametrize("name", ["Levels", "CrowdedLevels"])
def test_the_evaluator_resets_once_for_each_episode(tmp_path, name):
    path = Rig(f"env={OWN}:{name} network.hidden=[]").save(tmp_path / "model.h5")
    assert asyncrl.evaluate(path, episodes=3, trust=True).returns == [1, 2, 3]


def test_policies_that_differ_in_their_kind_of_action_each_explore():
    rig = Rig(f"env={OWN}:Mixed env.policies=each network.hidden=[] steps=200")
    rig.set_weights({})
    rollouts, _ = Actor(
        0, rig.replica(), make_batch(rig.settings.env, 2), np.random.default_rng(0)
    ).unroll(0, 0, 0)
    assert all(rollout.trajectory.actions.std() > 0.3 for rollout in rollouts)
    assert {"early_0/entropy", "late_0/entropy"} <= rig.statistics().keys()
