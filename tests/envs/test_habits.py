"""Environments as people write them."""

import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import asyncrl
from asyncrl.envs.batch import Monitor
from asyncrl.envs.factory import make_batch
from asyncrl.envs.inspection import problem
from asyncrl.envs.policies import SOLE, check_same
from asyncrl.learning.actor import Actor
from asyncrl.rl.n_step import n_step_transitions
from tests.support.habit_envs import HABITS
from tests.support.in_process import Rig, settle

BRIEF = "network.hidden=[] envs_per_worker=2 algo.rollout_length=4 steps=64"


class Recovering(Monitor):
    recovers = True

    def __init__(self):
        self.faults = []

    def fault(self, text):
        self.faults.append(text)


@pytest.mark.parametrize(
    "env",
    [
        "Boxed",
        "Talkative",
        "MaskedByMethod env.wrappers=[gymnasium.wrappers:RecordEpisodeStatistics]",
        "Typed env.kwargs.several=true env.kwargs.dtype=int32",
        "Typed env.kwargs.several=false env.kwargs.dtype=uint8",
    ],
)
def test_it_trains_and_is_evaluated(tmp_path, env):
    Rig(f"env={HABITS}:{env} {BRIEF}").check_training(tmp_path / "x.h5")
    assert asyncrl.evaluate(tmp_path / "x.h5", episodes=9, trust=True).lengths == [5] * 9


def test_a_part_that_is_left_out_is_named():
    line = "Leaving out observation['mission'] (a Text), because no network can read it."
    assert line in settle(f"env={HABITS}:Talkative")[1].description


def test_the_type_of_an_action_does_not_part_an_agent_from_its_environment():
    typed = f"env={HABITS}:Typed env.kwargs.several=true env.kwargs.dtype="
    narrow, wide = (settle(typed + x)[1].policies for x in ("int8", "int64"))
    assert narrow != wide
    check_same(narrow, wide, "", "")


def rollouts_of(assignments, count):
    rig, monitor = Rig(f"env={HABITS}:Unreliable {assignments}"), Recovering()
    rig.set_weights({})
    envs = make_batch(rig.settings.env, 1, monitor=monitor)
    actor = Actor(0, rig.replica(), envs, np.random.default_rng(0))
    return (actor.unroll(0, 0, 0.0) for _ in range(count)), monitor


@pytest.mark.parametrize("fault", ["raise", "exit", "nan", "huge", "reward"])
def test_a_fault_drops_its_episode_and_no_return_reaches_past_it(fault):
    results, monitor = rollouts_of(
        f"env.kwargs.fault={fault} env.reset_options.bonus=10 envs_per_worker=1 "
        "algo.rollout_length=13 env.frame_stack=2",
        1,
    )
    [([rollout], episodes)] = results
    steps = rollout.trajectory
    assert [x.length for x in episodes] == [5, 5] and min(x.score for x in episodes) >= 50
    assert len(monitor.faults) == 1 and (~steps.valid).nonzero()[0].tolist() == [7]
    assert np.isfinite(steps.observations["observation"]).all() and rollout.reward_factor > 0
    transitions = n_step_transitions(steps, 3, 0.5)
    assert transitions.discounts[5:7].tolist() == [0.25, 0.5]
    assert transitions.next_observations["observation"][6, :, 1].tolist() == [1, 2]
    assert steps.observations["observation"][8, 0, :, 1].tolist() == [0, 0]


def test_a_replay_is_told_of_a_fault_in_a_rollouts_first_step():
    results, _ = rollouts_of("env.kwargs.fault=raise envs_per_worker=1 algo.rollout_length=7", 3)
    assert np.diff([rollouts[0].serial for rollouts, _ in results]).tolist() == [2, 1]


@pytest.mark.parametrize("isolate", ["false", "true"])
def test_a_rebuilt_copy_has_had_every_call(isolate):
    settings, _ = settle(f"env={HABITS}:Unreliable env.kwargs.fault=raise env.isolate={isolate}")
    with closing(make_batch(settings.env, 1, monitor=(monitor := Recovering()))) as envs:
        envs.reset([0])
        envs.call("set_pay", [3], {"times": 2})
        infos = [envs.step({SOLE: np.zeros(1, int)})[SOLE].infos for _ in range(13)]
        with pytest.raises(
            asyncrl.InputError, match=r"no method 'set_pai'. Did you mean 'set_pay'"
        ):
            envs.call("set_pai", [], {})
    assert infos[12] == {0: {"pay": 6}} and monitor.faults[0].endswith("KeyError: 'price'")


@pytest.mark.parametrize(("fault", "error"), [("raise", KeyError), ("nan", asyncrl.RunError)])
def test_a_fault_that_keeps_happening_is_passed_on_and_a_rare_one_is_not(fault, error):
    common = f"envs_per_worker=1 algo.rollout_length=100 env.kwargs.fault={fault} env.kwargs.at="
    results, monitor = rollouts_of(f"{common}13", 3)
    assert len(list(results)) == 3 and len(monitor.faults) == 23
    results, monitor = rollouts_of(f"{common}3", 1)
    with pytest.raises(error):
        list(results)
    assert len(monitor.faults) == 10


def test_a_reset_that_fails_is_a_fault_too():
    results, monitor = rollouts_of("env.kwargs.fault=reset envs_per_worker=1", 1)
    assert len(list(results)) == 1 and monitor.faults[0].endswith("OSError: no answer")


def test_an_environment_with_a_slow_reset_gets_one_copy(monkeypatch):
    assert settle(f"env={HABITS}:Echo")[0].envs_per_worker == 16
    monkeypatch.setattr(problem, "_SLOW_RESET", 0.0)
    assert settle(f"env={HABITS}:Echo")[0].envs_per_worker == 1


def test_an_environment_that_changes_the_directory_moves_no_file(tmp_path, monkeypatch):
    (tmp_path / "simulator").mkdir()
    monkeypatch.chdir(tmp_path)
    rig = Rig(f"env={HABITS}:Echo {BRIEF}")
    path = rig.save(Path("x.h5"))
    asyncrl.evaluate(path, env=f"{HABITS}:Wanders", episodes=1, video="x.mp4")
    assert Path.cwd() == tmp_path and (tmp_path / "x.mp4").stat().st_size > 0
    wandering = rig.settings.env.model_copy(update={"name": f"{HABITS}:Wanders"})
    assert make_batch(wandering, 3).size == 3


def test_a_module_that_needs_arguments_is_explained(tmp_path, monkeypatch):
    parse = "import argparse; p = argparse.ArgumentParser(); p.add_argument('map'); p.parse_args()"
    (tmp_path / "needs_a_map.py").write_text(parse)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "argv", ["asyncrl-train"])
    with pytest.raises(asyncrl.InputError, match=r"sys.exit\(2\) .* parses the command line"):
        settle("env=needs_a_map:Maze")


def test_gyms_acrobot_runs_under_this_numpy(tmp_path):
    Rig(f"env=gym:Acrobot-v1 {BRIEF}").check_training(tmp_path / "x.h5")
