"""Mistakes in the user's own algorithm, optimizer, replay and noise."""

import pytest

from asyncrl import extend
from asyncrl.errors import InputError, RunError
from tests.support.in_process import TOYS, Rig

HERE = "tests.training.test_own_parts"


class Careless:
    """As a replay or as noise, it samples what it is told to."""

    def __init__(self, size, rng, answer=None):
        self.answer = answer

    def sample(self, *_):
        return self.answer

    add = remove = update = reset = sample


class Unranked(extend.DQN):
    def loss(self, *arguments):
        return super().loss(*arguments)._replace(priorities=None)


def halved(gradient, weights, first, second, learning_rate, count):
    return -gradient / 2


@pytest.mark.parametrize(
    ("assignments", "error", "message"),
    [
        (f"replay={HERE}:Careless replay.kwargs.answer=[[999],[1]]", RunError, "slots that were"),
        (f"replay={HERE}:Careless replay.kwargs.answer=[[0],[-1]]", RunError, "weights of 0 or"),
        (f"replay={HERE}:Careless replay.kwargs.answr=1", InputError, "Did you mean 'answer'"),
        (f"optimizer={HERE}:halved", InputError, "should return .change of the weights"),
        (f"optimizer={HERE}:Careless", InputError, "is a class"),
        (f"algo={HERE}:Unranked algo.like=dqn replay=prioritized", RunError, "have priorities"),
        (f"env={TOYS}:SmoothCounter algo=td3 algo.noise={HERE}:Careless", RunError, "finite"),
    ],
)
def test_the_mistake_is_named(assignments, error, message):
    with pytest.raises(error, match=message):
        Rig(
            f"env={TOYS}:Counter algo=dqn topology=workers network.hidden=[] replay.warmup=0 "
            f"replay.batch_size=1 envs_per_worker=1 steps=8 {assignments}"
        ).train()
