"""gym's interfaces, and environments under another interpreter."""

import sys
from contextlib import closing

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from asyncrl.config.settings import EnvSettings
from asyncrl.envs.factory import make_batch
from asyncrl.envs.policies import SOLE
from asyncrl.envs.portable import wire
from asyncrl.envs.portable.legacy import as_gymnasium
from asyncrl.errors import Crash, InputError, RunError
from tests.support.acting import OWN, TOYS, Sole, started
from tests.support.foreign import PYTHON, needs_foreign
from tests.support.own_envs import Ancient


@pytest.mark.parametrize("cut", [False, True])
@pytest.mark.parametrize("wrappers", [[], [f"{OWN}:Bonus"]])
def test_the_oldest_interface_seeds_steps_and_draws(cut, wrappers):
    settings = EnvSettings(name=f"{OWN}:Ancient", kwargs={"cut": cut}, wrappers=wrappers)
    envs = make_batch(settings, 1, render=True)
    assert envs.reset([42])[SOLE]["observation"].tolist() == [[42]]
    step = Sole(envs).step([0])
    assert (step.rewards[0], step.terminated[0], step.truncated[0]) == (2, not cut, cut)
    assert envs.render().max() == 7


@pytest.mark.parametrize(("limit", "bootstrap_rows"), [(None, [0, 1, 0]), (3, [0, 0, 1])])
def test_an_old_environment_in_gyms_registry_is_seeded_and_cut_off(limit, bootstrap_rows):
    name = "gym:tests.support.gym_envs:Dice-v0"
    envs = started(name, max_episode_steps=limit, wrappers=[f"{OWN}:Bonus"])
    firsts = [envs.reset([seed])[SOLE]["observation"].item() for seed in (1, 2, 1)]
    assert firsts[0] == firsts[2] != firsts[1]
    assert [Sole(envs).step([0]).truncated[0] for _ in bootstrap_rows] == bootstrap_rows
    assert envs.step_limit == (limit or 2)


def test_a_gymnasium_wrapper_reaches_an_old_environments_attributes():
    assert as_gymnasium(Ancient(cut="mine")).unwrapped.cut == "mine"


def test_an_environment_needs_no_dictionary_and_an_interpreter_may_be_at_home(monkeypatch):
    monkeypatch.setenv("HOME", sys.prefix)
    with closing(started(f"{OWN}:Slotted", python="~/bin/python")) as envs:
        assert Sole(envs).step([0]).rewards[0] == 3


@pytest.mark.parametrize("python", [None, pytest.param(str(PYTHON), marks=needs_foreign)])
def test_gyms_cartpole_plays_as_gymnasiums(python):
    with closing(started("gym:CartPole", python=python, max_episode_steps=12)) as old:
        new, endings = started("CartPole", max_episode_steps=12), set()
        assert old.about.name == "gym:CartPole-v1"
        for action in [0, 1] * 6 + [1] * 12:
            ours, theirs = (Sole(envs).step([action]) for envs in (old, new))
            np.testing.assert_equal(ours, theirs)
            endings.add((ours.terminated[0], ours.truncated[0]))
    assert len(endings) == 3


@pytest.mark.parametrize(
    ("fault", "error", "message"),
    [
        ("raise", Crash, r"(?s)toy_envs.py.*the simulator blew up"),
        ("exit", Crash, "exited with status 0"),
        ("wrong-shape", RunError, r"shape \(\), not \(1,\)"),
    ],
)
def test_a_fault_crosses_the_bridge_and_leaves_no_process(fault, error, message):
    before = psutil.Process().children()
    envs = started(f"{TOYS}:Faulty", python=sys.executable, kwargs={"fault": fault, "after": 1})
    with closing(envs), pytest.raises(error, match=message):
        Sole(envs).step([0])
    assert set(psutil.Process().children()) <= set(before)


@pytest.mark.parametrize(
    ("name", "python", "message"),
    [
        ("CartPole", "/nowhere/python", "cannot start --env-python /nowhere/python"),
        ("CartPole", "false", "exited with status 1"),
        ("gym:CartPol", None, "Did you mean 'gym:CartPole'"),
        ("unity:game", None, "give that one's interpreter as --env-python"),
        pytest.param("CartPole", str(PYTHON), "needs gymnasium", marks=needs_foreign),
        pytest.param("unity:nowhere", str(PYTHON), "no Unity build at", marks=needs_foreign),
    ],
)
def test_bad_input(name, python, message):
    with pytest.raises(InputError, match=message):
        started(name, python=python)


ARRAYS = arrays(st.sampled_from(["?", "u1", ">i8", "f4"]), array_shapes(min_dims=0, min_side=0))


@given(st.dictionaries(st.text(), st.tuples(ARRAYS, st.lists(st.integers() | st.none()))))
def test_a_message_arrives_as_it_was_without_naming_numpy(message):
    data = wire.dumps([message, np.float32(0.5), object()])
    np.testing.assert_equal(wire.loads(data), [message, 0.5, "<object>"])
    assert b"numpy." not in data
