"""The same problem in other units gives the same training, update for update."""

import numpy as np
import pytest

from asyncrl.config.presets import presets
from asyncrl.envs.factory import make_batch
from asyncrl.learning.actor import Actor
from asyncrl.learning.batches import make_batch_sources
from asyncrl.learning.learner import Learner
from asyncrl.learning.optimizers import LocalOptimizer
from tests.support.in_process import Rig

UNITS = "tests.support.unit_envs"
SMALL = "envs_per_worker=4 algo.rollout_length=16 network.hidden=[16]"
REPLAY = "replay.warmup=100 replay.batch_size=32 replay.ratio=2"
OTHER_UNITS = (
    "env.kwargs.scales=[0.0001,1000000,15,1] env.kwargs.shifts=[0,-3000000,1700000000,273] "
    "env.kwargs.actions=512 env.kwargs.rewards="
)


def change_of_weights(algo, units):
    """After twelve rollouts. The loop is here because a central learner races with its actor."""
    preset = presets()[algo]
    base = "Pendulum" if "continuous" in preset.actions else "CartPole"
    own = "algo.batch_size=128 algo.epochs=2" if algo == "ppo" else ""
    own = REPLAY if preset.replays[0] != "none" else own
    rig = Rig(f"env={UNITS}:converted env.kwargs.name={base}-v1 algo={algo} {SMALL} {own} {units}")
    replica, optimizer = rig.replica(), LocalOptimizer(rig.policies, rig.networks)
    first = rig.store.snapshot().groups
    for group, state in first.items():
        optimizer.load(group, state)
    actor = Actor(0, replica, make_batch(rig.settings.env, 4), np.random.default_rng(0))
    learner = Learner(replica, make_batch_sources(replica, 1), optimizer.apply)
    for number in range(12):
        rollouts, _ = actor.unroll(64 * number, 0, 0.0)
        replica.normalizers.exchange_if_due(rig.store, rollouts)
        list(learner.updates(rollouts, 0.0))
    return np.concatenate(
        [optimizer.read(group)["weights"] - x.vectors["weights"] for group, x in first.items()]
    )


def mismatch(algo, plain, other):
    one, two = change_of_weights(algo, plain), change_of_weights(algo, other)
    return np.linalg.norm(one - two) / np.linalg.norm(one)


@pytest.mark.parametrize(("algo", "rewards"), list(zip(presets(), [1000, 0.001] * 5, strict=False)))
def test_units_do_not_matter(algo, rewards):
    constants = "env.kwargs.constants="
    other = f"{OTHER_UNITS}{rewards} {constants}[1700000000,-0.1]"
    assert mismatch(algo, f"{constants}[0,0]", other) < 0.01


@pytest.mark.parametrize("off", ["env.normalize_observations=false", "env.reward_scale=1"])
def test_without_either_normalizer_they_do(off):
    assert mismatch("a3c", off, f"{off} {OTHER_UNITS}0.001") > 0.1
