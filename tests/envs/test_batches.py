import numpy as np
import pytest

from asyncrl.errors import RunError
from tests.support.acting import TOYS, Sole, started


def batch(name, size=1, limit=None, **kwargs):
    return Sole(started(name, size, kwargs=kwargs, max_episode_steps=limit))


def test_the_final_observation_survives_the_reset():
    step = batch(f"{TOYS}:Counter", length=1, terminate=False, truncate=True).step(np.zeros(1, int))
    assert step.final_observations["observation"].tolist() == [[5]]
    assert step.observations["observation"].tolist() == [[100]]


def test_terminated_wins_over_truncated():
    step = batch(f"{TOYS}:Counter", length=1, truncate=True).step(np.zeros(1, int))
    assert (step.terminated[0], step.truncated[0]) == (True, False)


def test_native_cartpole_is_cartpole():
    native, single = batch("CartPole", 2), batch("CartPole")
    state = native.envs._simulations[0]._env.state[:, 0]
    single.envs._simulations[0]._env.unwrapped.state = state.copy()
    while True:
        ours, theirs = native.step(np.ones(2, int)), single.step(np.ones(1, int))
        assert (ours.rewards[0], ours.terminated[0]) == (theirs.rewards[0], theirs.terminated[0])
        if ours.terminated[0]:
            break
        first, second = (step.observations["observation"][0] for step in (ours, theirs))
        np.testing.assert_allclose(first, second, rtol=1e-6)
    assert native.envs.policies == single.envs.policies


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("nan-reward", "reward is NaN or infinite"),
        ("infinite-reward", "reward is NaN or infinite"),
        ("no-reward", "reward should be one number, not None"),
        ("nan-observation", "observation holds NaN"),
        ("wrong-shape", r"shape \(2,\), not \(1,\)"),
        ("short-step", "step.. should return"),
    ],
)
def test_a_broken_environment_is_named(fault, message):
    with pytest.raises(RunError, match=f"toy_envs:Faulty: .*{message}"):
        batch(f"{TOYS}:Faulty", fault=fault, after=1).step(np.zeros(1, int))


@pytest.mark.parametrize("name", ["Hoarder", "ToyHoarder-v0"])
def test_copies_do_not_share_their_arguments(name):
    envs = batch(f"{TOYS}:{name}", 3, hoard=[], max_episode_steps=9)
    assert envs.step(np.zeros(3, int)).rewards.tolist() == [1, 1, 1]
