"""Running statistics: merged over workers, saved, and frozen in evaluation."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import asyncrl
from asyncrl.envs.policies import SOLE
from asyncrl.rl.moments import mean_and_factor, merged, moments_of
from asyncrl.runs.checkpoint import read_checkpoint
from tests.support.in_process import TOYS, Rig
from tests.support.trajectories import column, rollout, trajectory

LINEAR = "network.hidden=[]"


def steps(seen, rewards, **flags):
    seen = np.float64(seen)[:, None, None]
    return trajectory(seen, seen, column(*rewards), **flags)


def test_each_workers_values_count_once_for_all():
    rig = Rig(f"env={TOYS}:Counter {LINEAR} algo.gamma=0.5")
    first, second = rig.replica().normalizers, rig.replica().normalizers
    first.observe(SOLE, steps([2, 4, 4], [4, 2, 2], terminated=column(0, 1, 0)))
    first.observe(SOLE, steps([4, 5], [3, 3]))
    second.observe(SOLE, steps([5, 7, 9, 999], [5, 4.5, 5.5, 999], valid=column(1, 1, 1, 0)))
    for normalizers in (first, second, first):
        normalizers.exchange(rig.store)
    # The returns are 4, 4, 2, 4, 5 and 5, 7, 9: as the observations, a mean of 5 and a σ of 2.
    for moments in rig.checkpoint().normalizers.values():
        assert moments.ravel() == pytest.approx([8, 5, 4])
    assert [x.reward_factor(SOLE) for x in (first, second)] == pytest.approx([0.5, 0.5])
    rig.set_weights({"value/kernel": 1})
    values = rig.outputs({"observation": np.float64([[9], [45], [65]])})["value"]
    assert values == pytest.approx([2, 10 + 2.998223, 10 + 3.689504])  # asinh(10), asinh(20).


@given(
    st.lists(st.integers(0, 40), min_size=1, max_size=6).filter(lambda sizes: sum(sizes) > 1),
    st.sampled_from([(0, 1e-4), (0, 1e6), (1.7e9, 15), (-3e6, 1e-3)]),
)
def test_merged_moments_are_those_of_all_the_values(sizes, units):
    normal = np.random.default_rng(0).normal(size=sum(sizes))
    moments = np.zeros(3)
    for part in np.split(units[0] + units[1] * normal, np.cumsum(sizes)[:-1]):
        moments = merged(moments, moments_of(part))
    mean, factor = mean_and_factor(moments)
    assert (mean - units[0]) / units[1] == pytest.approx(normal.mean(), abs=1e-5)
    assert 1 / factor / units[1] == pytest.approx(normal.std(), rel=1e-5)


@pytest.mark.parametrize("seen", [[], [0.1] * 7, [1.7e9] * 3, [0.3, 0.1 + 0.2]])
def test_a_number_that_has_not_varied_is_not_shown(seen):
    rig = Rig(f"env={TOYS}:Counter {LINEAR}")
    normalizers = rig.replica().normalizers
    for value in seen:
        normalizers.observe(SOLE, steps([value] * 3, [0] * 3))
    normalizers.exchange(rig.store)
    rig.set_weights({"value/kernel": 1})
    assert rig.outputs({"observation": np.float64([[1e6]])})["value"] == 0


def test_a_rare_reward_is_not_made_huge():
    rig = Rig(f"env={TOYS}:Counter")
    normalizers = rig.replica().normalizers
    normalizers.observe(SOLE, steps([0] * 10_000, [0] * 9999 + [2]))
    normalizers.exchange(rig.store)
    assert normalizers.reward_factor(SOLE) == pytest.approx(5)


def test_a_learner_knows_the_size_of_a_late_first_reward_before_it_learns_from_it():
    rig = Rig(f"env={TOYS}:Counter")
    actor, learner = rig.replica().normalizers, rig.replica().normalizers
    for reward in [0] * 32 + [1e6]:
        seen = steps([0], [reward])
        rollouts = [rollout(seen)._replace(reward_factor=actor.observe(SOLE, seen))]
        actor.exchange_if_due(rig.store, rollouts)
        learner.exchange_if_due(rig.store, rollouts)
    assert learner.reward_factor(SOLE) == pytest.approx(1e-5)


@pytest.mark.parametrize("algo", ["a3c", "impala", "dqn replay.warmup=0"])
def test_a_run_counts_every_step_and_reports_raw_scores(algo):
    rig = Rig(f"env={TOYS}:Counter {LINEAR} algo={algo} algo.rollout_length=5 steps=2400")
    scores = {episode[1] for report in rig.train() for episode in report.episodes}
    moments = rig.checkpoint().normalizers["default/observation0"]
    assert moments.ravel() == pytest.approx([2400, 30, 1250])  # Of 100, 5, 10, 15 and 20.
    assert scores == {5}


def test_an_agent_keeps_the_saved_statistics(tmp_path):
    rig = Rig(f"env={TOYS}:SmoothCounter {LINEAR}")
    rig.store.merge_moments(np.array([2.0, 1.7e9, 16, 0, 0, 0]))
    rig.set_weights({"mean/kernel": 1})
    path = rig.save(tmp_path / "model.h5")
    np.testing.assert_equal(read_checkpoint(path).normalizers, rig.checkpoint().normalizers)
    agent = asyncrl.load(path)
    assert [agent.act([1.7e9 + 2])[0] for _ in range(50)] == pytest.approx([0.462117] * 50)
