import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from asyncrl.distributed.queues import RolloutQueue, deserialize, serialize
from asyncrl.learning.actor import Actor
from asyncrl.learning.learner import Learner
from tests.support.in_process import RAW, TOYS, Rig

DQN = (
    f"env={TOYS}:Counter algo=dqn envs_per_worker=2 algo.rollout_length=5 steps=200 "
    "replay.warmup=0 replay.ratio=4 replay.batch_size=8"
)


def slow_down(monkeypatch, owner, name):
    original = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: time.sleep(0.02) or original(*given))


@pytest.mark.parametrize("slower", [(Actor, "unroll"), (Learner, "updates")], ids=str)
def test_the_ratio_holds_and_the_queue_stays_bounded_whichever_side_is_slower(monkeypatch, slower):
    slow_down(monkeypatch, *slower)
    sizes, send = [], RolloutQueue.send
    monkeypatch.setattr(
        RolloutQueue, "send", lambda *given: sizes.append(send(*given)) or sizes[-1]
    )
    rig = Rig(f"{DQN} topology=central queue_size=3")
    rig.train()
    assert rig.store.count(0, 0)[:3] == (200, 40, 100)
    assert max(sizes) <= 3


@pytest.mark.parametrize("algo", ["impala", "acer replay=none"])
def test_the_learners_own_optimizer_does_what_a_parameter_server_does(algo):
    states = []
    for topology in ("workers", "central"):
        rig = Rig(
            f"env=CartPole algo={algo} topology={topology} steps=1 optimizer.beta1=0.5 "
            "optimizer.schedule=constant"
        )
        before = rig.store.snapshot().groups["main"].vectors["weights"]
        rig.train()
        states.append(rig.store.snapshot().groups["main"])
    assert [state.updates for state in states] == [1, 1]
    assert (states[1].vectors["weights"] != before).mean() > 0.9
    for role, vector in states[0].vectors.items():
        assert states[1].vectors[role] == pytest.approx(vector, abs=1e-7)


def test_an_actors_priorities_are_its_own_n_step_errors(monkeypatch):
    sent, send = [], RolloutQueue.send
    monkeypatch.setattr(RolloutQueue, "send", lambda own, x: sent.extend(x) or send(own, x))
    rig = Rig(
        f"env={TOYS}:Counter algo=apex network.hidden=[] algo.dueling=false {RAW} "
        "algo.gamma=0.5 algo.n_step=2 algo.rollout_length=3 envs_per_worker=1 steps=3"
    )
    rig.set_weights({"q/kernel": 1}, target={"q/bias": 999})
    rig.train()
    # It sees 100, 5, 10 and 15: the targets are 1.5 + 10 / 4, 1.5 + 15 / 4 and 1 + 15 / 2.
    assert sent[0].priorities.tolist() == [96, 0.25, 1.5]


@pytest.mark.parametrize(("prefill", "random_steps"), [("random", 400), ("policy", 0)])
def test_a_random_prefill_lasts_as_long_as_the_warm_up(monkeypatch, prefill, random_steps):
    actions, send = [], RolloutQueue.send

    def spy(queue, rollouts):
        actions.extend(rollouts[0].trajectory.actions.ravel().tolist())
        return send(queue, rollouts)

    monkeypatch.setattr(RolloutQueue, "send", spy)
    rig = Rig(
        f"env={TOYS}:SmoothCounter algo=td3 algo.noise_start=0 algo.noise_end=0 steps=480 "
        f"optimizer.learning_rate=0 replay.warmup=400 replay.prefill={prefill} "
        "envs_per_worker=5 algo.rollout_length=8"
    )
    rig.set_weights({})
    rig.train()
    assert np.flatnonzero(actions).tolist() == list(range(random_steps))


ARRAYS = arrays(st.sampled_from(["?", "u1", "i8", "f4"]), array_shapes(min_dims=0, min_side=0))


@given(st.lists(st.dictionaries(st.text(min_size=1), ARRAYS | st.integers() | st.none())))
def test_a_serialized_batch_comes_back_as_it_was(content):
    back = deserialize(serialize(content))
    np.testing.assert_equal(back, content)
    for entries, originals in zip(back, content, strict=True):
        for key, x in entries.items():
            if isinstance(x, np.ndarray):
                assert (x.dtype, x.shape) == (originals[key].dtype, originals[key].shape)
                assert x.flags.aligned
