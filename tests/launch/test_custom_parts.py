"""Mistakes in a custom algorithm, optimizer, replay and noise."""

import pytest

from asyncrl import extend
from asyncrl.errors import InputError, RunError
from asyncrl.launch.preflight import try_agent
from asyncrl.master.plan import Plan
from tests.support.acting import OWN
from tests.support.in_process import TOYS, Rig, settle

HERE = "tests.launch.test_custom_parts"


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


class Misspelt(extend.ActorCritic):
    def loss(self, group, online, targets, batch):
        return self.unroll(online, batch)["valeu"]


class Retracing(extend.ActorCritic):
    like, records_policy = "impala", True

    def loss(self, group, online, targets, batch):
        outputs = self.unroll(online, batch)
        values, outcomes = outputs["value"], self.outcomes(online, batch, outputs)
        ratios = extend.importance_ratios(outputs, batch.policy, batch.actions)
        trace = extend.vtrace(values, outcomes, ratios, 0.9, 1.0, 1.0, 1.0)
        others = extend.n_step_targets(outcomes, 0.9, 3) + extend.retrace(
            values, outcomes, ratios, 0.9, 1.0
        )
        gains = extend.log_probability(outputs, batch.actions) * trace.advantages
        errors = (trace.targets + others) / 3 - values
        CALLS.append(gains.shape[0])
        return self.total(
            extend.step_weights(batch), gains, values, errors, extend.entropy(outputs)
        )


CALLS = []


def test_a_custom_loss_is_tried_before_any_worker_starts():
    with pytest.raises(KeyError, match="valeu"):
        try_agent(Plan(*settle(f"env=CartPole algo={HERE}:Misspelt algo.like=a3c")))
    with pytest.raises(RunError, match="have priorities"):
        try_agent(
            Plan(*settle(f"env=CartPole algo={HERE}:Unranked algo.like=dqn replay=prioritized"))
        )
    masked = f"env={OWN}:Bazaar env.kwargs.actions=several env.kwargs.mask=info network.lstm=true"
    try_agent(
        Plan(*settle(f"{masked} algo={HERE}:Retracing algo.like=impala algo.rollout_length=4"))
    )
    assert CALLS == [4]
