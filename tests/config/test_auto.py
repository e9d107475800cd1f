import pytest

from asyncrl.config import auto
from asyncrl.config.layers import merge, parse_assignment
from asyncrl.errors import InputError

DISCRETE, CONTINUOUS = ["vector", "discrete"], ["vector", "continuous"]


def choose(traits, seconds, assignments=""):
    words = f"env=Any algo=auto workers=2 {assignments}".split()
    return auto.choose(merge(*map(parse_assignment, words)), traits, seconds)


@pytest.mark.parametrize(
    ("traits", "seconds", "assignments", "name", "words"),
    [
        (DISCRETE, 1e-5, "", "ppo", "0.01 ms, which is cheap"),
        (CONTINUOUS, 2e-4, "", "ppo", "cheap"),
        (DISCRETE, 0.02, "", "dqn", "20 ms, which is costly"),
        (CONTINUOUS, 0.02, "", "sac", "replay"),
        (CONTINUOUS, 0.02, "workers=64", "ppo", "cheap"),
        (["pixels", "discrete"], 0.002, "", "ppo", "cheap"),
        ([*CONTINUOUS, "unbounded"], 0.02, "", "ppo", "rule out sac and dqn"),
        (CONTINUOUS, 0.02, "network.lstm=true", "ppo", "rule out"),
        (DISCRETE, 1e-5, "replay=prioritized", "dqn", "rule out ppo"),
        (DISCRETE, 0.02, "replay=none", "ppo", "you asked for no replay"),
        (DISCRETE, None, "", "ppo", "could not be measured"),
    ],
)
def test_the_choice_and_its_reason(traits, seconds, assignments, name, words):
    choice = choose(traits, seconds, assignments)
    assert choice.name == name and words in choice.reason


def test_costly_steps_get_one_environment_for_each_worker_and_one_learner():
    defaults = choose(DISCRETE, 0.02).defaults
    assert (defaults["envs_per_worker"], defaults["topology"]) == (1, "central")


def test_a_mistake_is_named():
    with pytest.raises(InputError, match=r"unknown setting 'algo\.gama'"):
        choose(DISCRETE, 0.02, "algo.gama=0.9")
