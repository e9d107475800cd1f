"""A gradient that is not finite is skipped and counted."""

import numpy as np
import pytest

from asyncrl.algorithms.ppo import PPO
from asyncrl.backend.framework import tf
from asyncrl.errors import RunError
from asyncrl.master.metrics import LearningMetrics
from tests.support.in_process import Rig


def trained(monkeypatch, topology, chance):
    def loss(self, *arguments, sound=PPO.loss):
        result = sound(self, *arguments)
        factor = tf.where(tf.random.uniform([], seed=1) < chance, np.nan, 1.0)
        return result._replace(value=result.value * factor)

    monkeypatch.setattr(PPO, "loss", loss)
    rig, learning = Rig(f"env=CartPole algo=ppo topology={topology} steps=6k"), LearningMetrics()
    learning.add(rig.train())
    return rig.store.snapshot().groups["main"], learning.take_row()["skipped_gradients"]


@pytest.mark.parametrize("topology", ["workers", "central"])
def test_the_run_goes_on_with_finite_state(monkeypatch, topology):
    state, skipped = trained(monkeypatch, topology, 0.1)
    assert all(np.isfinite(vector).all() for vector in state.vectors.values())
    assert (state.updates + skipped) % 80 == 0 and 0 < skipped < state.updates / 4


def test_it_stops_if_that_keeps_happening(monkeypatch):
    with pytest.raises(RunError, match="gradients keep being NaN or infinite"):
        trained(monkeypatch, "central", 0.95)
