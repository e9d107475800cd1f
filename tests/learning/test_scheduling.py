"""Updates that are compiled, or made in a second thread, against those that are made in turn."""

from contextlib import closing

import numpy as np
import pytest

from asyncrl.backend.framework import tf
from asyncrl.envs.factory import make_batch
from asyncrl.learning import compiled
from asyncrl.learning.actor import Actor
from asyncrl.learning.batches import make_batch_sources
from asyncrl.learning.learner import Learner
from asyncrl.learning.optimizers import LocalOptimizer
from asyncrl.learning.scheduling import Accelerated, Kind
from tests.support.in_process import Rig

REPLAYED = "replay.warmup=0 envs_per_worker=4"


@pytest.fixture(autouse=True)
def _compiles_at_once(monkeypatch):
    monkeypatch.setattr(compiled, "_SECONDS_BEFORE", 0)
    monkeypatch.setattr(compiled._Mean, "__lt__", lambda *_: True)
    monkeypatch.setattr("asyncrl.learning.learner.usable_cores", lambda: 2)


def learn(assignments, accelerates, rollouts=4):
    """The weights, the updates' groups, and the learner."""
    rig = Rig(assignments)
    replica, groups = rig.replica(), []
    optimizer = LocalOptimizer(rig.policies, replica.networks)
    for group, state in rig.store.snapshot().groups.items():
        optimizer.load(group, state)
    learner = Learner(replica, make_batch_sources(replica, 1), optimizer.apply, accelerates)
    with closing(make_batch(rig.settings.env, rig.settings.envs_per_worker)) as envs:
        actor = Actor(0, replica, envs, np.random.default_rng(0))
        for _ in range(rollouts):
            made = actor.unroll(0, 0, 0.0)[0]
            replica.normalizers.exchange(rig.store)
            groups += [update.group for update in learner.updates(made, 0.0)]
    return optimizer.read(rig.algorithm.value_group)["weights"], groups, learner


@pytest.mark.parametrize(
    "assignments",
    [
        "env=Pendulum algo=ppo algo.batch_size=256 envs_per_worker=4 algo.epochs=5",
        f"env=CartPole algo=dqn {REPLAYED}",
        f"env=CartPole algo=dqn {REPLAYED} replay=prioritized",
    ],
)
def test_compiled_updates_give_the_same_weights(assignments):
    (plain, groups, _), (fast, same, learner) = (learn(assignments, x, 2) for x in (False, True))
    assert all(x.is_faster and x._compiled.count > 4 for x in learner._schedule._compiled.values())
    assert learner._schedule._compiled and same == groups
    assert fast == pytest.approx(plain, abs=1e-4)


def test_a_large_actor_is_updated_in_a_second_thread_and_as_often():
    _, groups, learner = learn(f"env=Pendulum algo=sac {REPLAYED}", True, 2)
    assert groups.count("actor") == groups.count("critic") == 64
    assert groups[2:4] == ["critic"] * 2 and not learner._schedule._compiled
    assert {"entropy", "q_loss", "actor_gradient_norm"} <= learner.statistics.keys()


def submit_all(graph, values):
    networks, kind = Rig("env=CartPole").networks, Kind("", "main", False, 0)
    schedule = Accelerated(networks, graph, {kind[:2]: 1}, set())
    made = [x for value in values for x in schedule.submit(kind, np.float32([value]), 1.0, 0.0)]
    return [x.norms for x in (*made, *schedule.finish())]


def test_each_compiled_update_has_its_own_norm_and_random_numbers():
    def graph(kind, data, rate):
        return {"gradient_norm": data[0] + tf.random.uniform([])}

    *_, norms = submit_all(graph, [0, 0, 0, np.nan, 0, 0])
    assert np.isnan(norms).tolist() == [False, True, False, False] and len(set(norms)) == 4


def test_a_loss_that_xla_cannot_compile_goes_on_without_it():
    def graph(kind, data, rate):
        return {"gradient_norm": tf.strings.to_number(tf.strings.as_string(data[0]))}

    assert submit_all(graph, range(4)) == [[0], [1], [2], [3]]
