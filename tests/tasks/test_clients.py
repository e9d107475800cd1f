import numpy as np
import pytest

from asyncrl.config.settings import OptimizerSettings
from asyncrl.learning.state import VECTORS, GroupState, SharedState
from asyncrl.tasks.clients import LocalUpdates, VariableClient
from tests.support.in_process import Rig, local_store


class Recorder:
    """Stands in for a worker's networks."""

    def __init__(self):
        self.online = self.targets = {"main": None}
        self.loaded = {}

    def load(self, group, weights, target=False):
        self.loaded["target" if target else "weights"] = weights


def test_workers_share_a_target_that_syncs_though_the_counter_skips_every_multiple():
    rig = Rig("env=CartPole algo=dqn")
    networks = [Recorder(), Recorder()]
    replicas = [VariableClient(rig.store, recorder, ["main"], 1000) for recorder in networks]
    gradient = np.ones(rig.layout.size, np.float32)
    synced_at, staleness = set(), []
    for turn in range(12):
        (replica := replicas[turn % 2]).count(301, 0)
        replica.update("main", gradient, 0.1)
        staleness.append(replica.staleness[-1])
        target, _, status = rig.store.pull("main", "target")
        loaded = networks[turn % 2].loaded
        assert np.array_equal(loaded["target"], target)
        assert np.array_equal(loaded["weights"], target) == (status.target_step == status.steps)
        synced_at.add(status.target_step)
    assert synced_at == {0, 1204, 2107, 3010}
    assert staleness == [0] + [1] * 11


@pytest.mark.parametrize("optimizer", ["adam", "rmsprop"])
def test_one_workers_local_updates_end_where_its_gradients_would(optimizer):
    states = []
    for count in (1, 4):
        rig = Rig(
            f"env=Pendulum algo=impala optimizer={optimizer} optimizer.beta1=0.5 steps=1024 "
            f"optimizer.schedule=constant optimizer.local_updates={count} envs_per_worker=8"
        )
        rig.train()
        states.append(rig.store.snapshot())
    assert [(x.steps, x.updates) for x in states] == [(1024, 8)] * 2
    for role in VECTORS:
        pushed, local = (x.groups["main"].vectors[role] for x in states)
        np.testing.assert_allclose(local, pushed, rtol=0.01, atol=1e-3 * np.abs(pushed).max())


def test_a_change_counts_by_its_staleness_and_the_moments_decay():
    optimizer = OptimizerSettings(beta1=0.5, beta2=0.9, staleness_tolerance=2)
    store = local_store({"main": 2}, {"main": 0.5}, optimizer, shards=2)
    ones = np.ones(2, np.float32)
    store.restore(SharedState({"main": GroupState(dict.fromkeys((*VECTORS, "target"), ones), 16)}))
    # 16 updates are 8 changes like this one, so it counts a quarter.
    reply = store.merge("main", [np.float32([4, 8]), ones, ones], (0, 0), 2, 7, 1)
    assert reply.weights == pytest.approx(np.array([[2, 3], [1.25] * 2, [1.81] * 2, [1.75, 2.5]]))
    assert (reply.version, reply.status.steps, reply.status.episodes) == ((18, 18), 7, 1)


@pytest.mark.parametrize(("others", "limit"), [(0, 1), (4_500, 5), (10**6, 16)])
def test_workers_push_less_often_when_the_server_is_busy(others, limit, clock):
    rig = Rig("env=CartPole workers=8")
    optimizer = type("Unused", (), {"load": lambda *_: None})()
    client = LocalUpdates(rig.store, optimizer, rig.settings, ["main"], None)
    rig.store.merge("main", [np.zeros(rig.layout.size, np.float32)] * 3, (0,), others or 1, 0, 0)
    clock.sleep(2)
    client.end_rollout()
    assert client._limit == limit
