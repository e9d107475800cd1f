import numpy as np

from asyncrl.tasks.worker import VariableClient
from tests.support.in_process import Rig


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
        staleness.append(replicas[turn % 2].push("main", gradient, 0.1, 301, 0))
        target, _, status = rig.store.pull("main", "target")
        loaded = networks[turn % 2].loaded
        assert np.array_equal(loaded["target"], target)
        assert np.array_equal(loaded["weights"], target) == (status.target_step == status.steps)
        synced_at.add(status.target_step)
    assert synced_at == {0, 1204, 2107, 3010}
    assert staleness == [0] + [1] * 11
