"""Frozen layers, batch normalization, dropout and added losses."""

from dataclasses import replace

import numpy as np
import pytest

import asyncrl
from asyncrl.learning.snapshots import warm_state
from asyncrl.rl.n_step import n_step_transitions
from asyncrl.runs.checkpoint import UNTRAINED, write_checkpoint
from tests.support.in_process import RAW, TOYS, Rig
from tests.support.trajectories import trajectory

NETWORKS = "tests.support.own_networks"
ONE_STEP = (
    f"env={TOYS}:Counter {RAW} network.scale_observations=false algo.rollout_length=1 "
    f"optimizer.max_grad_norm=null algo.entropy_weight=0 network={NETWORKS}"
)
CARTPOLE = f"env=CartPole network={NETWORKS}:ordinary envs_per_worker=4"


def seeing(*values, reward=0):
    seen = np.float32(values).reshape(1, -1, 1)
    return trajectory(seen, np.zeros_like(seen), np.full(seen.shape[:2], reward), terminated=True)


@pytest.mark.parametrize(("builder", "name", "slope"), [("costly", "paid", 6), ("busy", "busy", 1)])
def test_a_loss_that_a_layer_adds_is_minimized(builder, name, slope):
    rig = Rig(f"{ONE_STEP}:{builder}")
    rig.set_weights({f"actor/{name}/kernel": 5})
    gradient, statistics = rig.differentiate(seeing(2))
    assert (gradient[f"actor/{name}/kernel"], statistics["network_loss"]) == (slope, 5 * slope)


def test_statistics_follow_the_batch_alone_and_ignore_a_broken_one():
    rig = Rig(f"{ONE_STEP}:normalized network.shared=true")
    rig.differentiate(seeing(2, 6))
    rig.differentiate(seeing(np.inf, 6))
    # From 0 and 1, a quarter of the way to a mean of 4 and a variance of 4.
    assert rig.networks.read_statistics().tolist() == [1, 1.75]


def test_statistics_settle_as_the_run_goes_on():
    rig = Rig(f"{ONE_STEP}:normalized network.shared=true")
    rig.differentiate(seeing(2, 6), version=15)
    assert rig.networks.read_statistics().tolist() == [4 / 16, 1 + 3 / 16]


def test_each_worker_has_an_equal_share_in_the_statistics():
    rig = Rig(f"{ONE_STEP}:normalized network.shared=true workers=4")
    rig.differentiate(seeing(2, 6))
    rig.replica().normalizers.exchange(rig.store)
    assert rig.store.statistics().tolist() == rig.networks.read_statistics().tolist()
    assert rig.store.statistics().tolist() == [0.25, 1.1875]


def test_dropout_draws_a_new_mask_for_each_update():
    rig = Rig(f"{ONE_STEP}:dropping")
    rig.set_weights({"actor/wide/bias": 1, "critic/wide/bias": 1})
    first, second = (rig.differentiate(seeing(0, reward=1))[0]["value/kernel"] for _ in range(2))
    assert set(first.ravel()) == {0, -2} and (first != second).mean() == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize(
    ("algo", "loss", "is_noisy"), [("a3c", "value", False), ("dqn", "q", True)]
)
def test_dropout_changes_a_q_function_but_not_the_values_behind_advantages(algo, loss, is_noisy):
    rig = Rig(f"{ONE_STEP.replace('algo.entropy_weight=0', '')}:dropping algo={algo}")
    rig.set_weights(dict.fromkeys(rig.layout.shapes, 0.1))
    batch = seeing(0) if algo == "a3c" else n_step_transitions(seeing(0), 1, 0.9)
    losses = {float(rig.differentiate(batch)[1][f"{loss}_loss"]) for _ in range(3)}
    assert (len(losses) > 1) == is_noisy


def test_batch_normalization_gives_the_moving_statistics_output_and_no_gradient_to_a_shift():
    rig = Rig(f"{ONE_STEP}:shifted network.shared=true")
    rig.set_weights({"torso/before/kernel": 1, "torso/norm/gamma": 1, "value/kernel": 1})
    gradient, statistics = rig.differentiate(seeing(2, 6))
    assert statistics["value_loss"] == pytest.approx((2**2 + 6**2) / 2, rel=2e-3)
    assert gradient["torso/norm/beta"] == pytest.approx(4, rel=1e-3)
    assert gradient["torso/before/bias"] == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("env", ["CartPole", "Pendulum"])
def test_neither_dropout_nor_a_batchs_statistics_disturb_ppos_ratio(env):
    rig = Rig(
        f"{CARTPOLE} env={env} algo=ppo algo.batch_size=256 algo.epochs=1 steps=256 "
        "network.kwargs.momentum=1 optimizer.learning_rate=0 topology=workers"
    )
    rng = np.random.default_rng(0)
    rig.set_weights({k: rng.normal(0, 0.3, shape) for k, shape in rig.layout.shapes.items()})
    statistics = rig.statistics()
    assert statistics["clipped_share"] == 0 and statistics["kl_divergence"] < 1e-7


@pytest.mark.parametrize("topology", ["workers", "central"])
def test_frozen_weights_stay_and_statistics_move_and_neither_is_pushed(topology):
    rig = Rig(f"{CARTPOLE} algo=dqn topology={topology} replay.warmup=100 steps=600")
    before = rig.checkpoint().named("main", UNTRAINED)
    rig.train()
    after = rig.checkpoint().named("main", UNTRAINED)
    assert {name: np.array_equal(x, after[name]) for name, x in before.items()} == {
        "torso/dense/kernel": True,
        "torso/dense/bias": True,
        "torso/batch_normalization/moving_mean": False,
        "torso/batch_normalization/moving_variance": False,
    }
    assert not before.keys() & rig.layout.shapes.keys()


def test_a_new_run_may_train_what_its_source_had_frozen():
    source = Rig(CARTPOLE).checkpoint()
    rig = Rig(f"{CARTPOLE} network.kwargs.is_frozen=false seed=1")
    state = warm_state(source, rig.policies, rig.networks)
    kernel = rig.layout.split(state.groups["main"].vectors["weights"])["actor/dense/kernel"]
    np.testing.assert_array_equal(kernel, source.named("main", UNTRAINED)["actor/dense/kernel"])


@pytest.mark.parametrize(("builder", "out"), [("ordinary", "x.onnx"), ("adapted", "x.keras")])
def test_the_agent_and_its_export_use_the_stored_statistics(tmp_path, builder, out):
    """The export check compares the two."""
    checkpoint, logits = Rig(f"env=CartPole {RAW} network={NETWORKS}:{builder}").checkpoint(), []
    checkpoint.named("main", "weights")["logits/kernel"][...] *= 100
    for shift in (0, 1):
        stored = {k: x + shift * ("mean" in k) for k, x in checkpoint.network("main").items()}
        path, arrays = tmp_path / "model.h5", {"main": {"weights": stored}}
        write_checkpoint(path, replace(checkpoint, arrays=arrays))
        logits.append(asyncrl.load(path, trust=True).probabilities(np.ones((1, 4))))
    assert np.abs(logits[0] - logits[1]).max() > 0.01
    asyncrl.export(path, out=tmp_path / out, episodes=0, trust=True)


def test_a_builder_may_load_whole_numbers_and_statistics():
    stored = Rig(f"env=CartPole network={NETWORKS}:adapted").checkpoint().named("main", UNTRAINED)
    assert stored["actor/normalization/mean"].tolist() == [1, 2, 3, 4]
    assert stored["actor/normalization/count"] == 7
