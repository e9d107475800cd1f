"""A user's own vector environment."""

import numpy as np
import pytest

import asyncrl
from asyncrl.envs.policies import SOLE
from asyncrl.errors import InputError, RunError
from tests.support.acting import Sole, started
from tests.support.in_process import Rig, settle
from tests.support.vector_envs import VECTORS


@pytest.mark.parametrize("isolate", [None, True])
@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
def test_every_autoreset_mode_gives_the_same_transitions(mode, isolate):
    envs = started(f"{VECTORS}:counts", 4, kwargs={"mode": mode}, isolate=isolate)
    seen, rows = envs.reset([0] * 4)[SOLE], [[] for _ in range(4)]
    for _ in range(8):
        clocks = seen["observation['clock']"][:, 0].tolist()
        step = Sole(envs).step(seen["action_mask"].argmax(axis=1))
        for row in step.valid.nonzero()[0]:
            final = step.truncated[row] and step.final_observations["observation['clock']"][row, 0]
            outcome = (step.rewards[row], step.terminated[row], final, step.infos.get(row))
            rows[row].append((clocks[row], *outcome))
        seen = step.observations
    envs.close()
    short = [(0, 1, False, False, None), (1, 2, True, False, {"length": 2})]
    long = [short[0], (1, 2, False, False, None), (2, 3, False, 3, {"length": 3})]
    assert [row[:6] for row in rows] == [short * 3, long * 2] * 2


@pytest.mark.parametrize(
    ("name", "size", "settings", "pay", "length"),
    [
        ("Batched", 5, {}, 5, 2),
        ("Batched", 5, {"max_episode_steps": 4}, 5, 4),
        ("Batched", 1, {"kwargs": {"num_envs": 7}}, 7, 2),
        ("OnlyBatched-v0", 1, {}, 1, 3),
        ("AlsoBatched-v0", 3, {}, 3, 2),
    ],
)
def test_it_is_asked_for_its_size_and_its_limit(name, size, settings, pay, length):
    envs = Sole(started(f"{VECTORS}:{name}", size, **settings))
    steps = [envs.step(np.zeros(size, int)) for _ in range(length)]
    assert steps[-1].rewards.tolist() == [pay] * size
    assert [bool(step.terminated.all()) for step in steps] == [False] * (length - 1) + [True]


@pytest.mark.parametrize("settings", [{"isolate": False}, {"kwargs": {"pay": 1}}])
def test_single_copies_are_used_where_the_vector_form_would_not_do(settings):
    envs = started(f"{VECTORS}:AlsoBatched-v0", 3, **settings)
    assert envs.policies[SOLE].observation.shape == (2,)


def test_a_fixed_size_decides_the_copies_in_a_worker():
    env = f"env={VECTORS}:counts env.kwargs.mode=SameStep"
    assert settle(env)[0].envs_per_worker == 2
    with pytest.raises(InputError, match="of 2 copies, so --envs-per-worker must be a multiple"):
        settle(f"{env} envs_per_worker=3")


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("env.action_repeat=2", "env.action_repeat must be 1"),
        ("env.max_episode_steps=3", "has to truncate its episodes itself"),
        ("env.wrappers=[gymnasium.wrappers:FlattenObservation]", "wraps a single environment"),
    ],
)
def test_what_needs_single_copies_is_refused(setting, message):
    with pytest.raises(InputError, match=message):
        settle(f"env={VECTORS}:echoes {setting}")


def test_an_undeclared_reset_in_the_same_step_is_noticed():
    envs = Sole(started(f"{VECTORS}:Batched", 2, kwargs={"declares": False}))
    with pytest.raises(RunError, match=r"AutoresetMode\.SAME_STEP"):
        for _ in range(3):
            envs.step([0, 0])


def test_it_is_learned_and_evaluated(tmp_path):
    rig = Rig(f"env={VECTORS}:echoes env.kwargs.num_envs=8 steps=20k optimizer.learning_rate=0.01")
    rig.train()
    path = rig.save(tmp_path / "agent.h5")
    assert asyncrl.evaluate(path, episodes=5, policy="greedy", trust=True).returns == [5] * 5
