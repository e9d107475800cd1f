"""Running statistics: merged over workers, saved, and frozen in evaluation."""

import numpy as np
import pytest

import asyncrl
from asyncrl.envs.policies import SOLE
from asyncrl.rl.moments import mean_and_std
from asyncrl.runs.checkpoint import read_checkpoint
from tests.support.in_process import TOYS, Rig
from tests.support.trajectories import column, trajectory

NORMALIZED = "env.normalize_observations=true env.normalize_rewards=true network.hidden=[]"


def steps(seen, rewards, **flags):
    seen = np.float32(seen)[:, None, None]
    return trajectory(seen, seen, column(*rewards), **flags)


def test_each_workers_values_count_once_for_all():
    rig = Rig(f"env={TOYS}:Counter {NORMALIZED} algo.gamma=0.5")
    first, second = rig.kit().normalizers, rig.kit().normalizers
    first.observe(SOLE, steps([2, 4, 4], [4, 2, 2], terminated=column(0, 1, 0)))
    first.observe(SOLE, steps([4, 5], [3, 3]))
    second.observe(SOLE, steps([5, 7, 9, 999], [5, 4.5, 5.5, 999], valid=column(1, 1, 1, 0)))
    for normalizers in (first, second, first):
        normalizers.exchange(rig.store)
    # The returns are 4, 4, 2, 4, 5 and 5, 7, 9: as the observations, a mean of 5 and a σ of 2.
    for sums in rig.checkpoint().normalizers.values():
        assert np.ravel(mean_and_std(sums)) == pytest.approx([5, 2])
    assert [x.reward_factor(SOLE) for x in (first, second)] == pytest.approx([0.5, 0.5])
    rig.set_weights({"value/kernel": 1})
    values = rig.outputs({"observation": np.float32([[9], [1e6]])})["value"]
    assert values == pytest.approx([2, 10])


def test_a_rare_reward_is_not_made_huge():
    rig = Rig(f"env={TOYS}:Counter {NORMALIZED}")
    normalizers = rig.kit().normalizers
    normalizers.observe(SOLE, steps([0] * 10_000, [0] * 9999 + [2]))
    normalizers.exchange(rig.store)
    assert normalizers.reward_factor(SOLE) == pytest.approx(5)


@pytest.mark.parametrize("algo", ["a3c", "impala", "dqn replay.warmup=0"])
def test_a_run_counts_every_step_and_reports_raw_scores(algo):
    rig = Rig(f"env={TOYS}:Counter {NORMALIZED} algo={algo} algo.rollout_length=5 steps=2400")
    scores = {episode[1] for report in rig.train() for episode in report["episodes"]}
    sums = rig.checkpoint().normalizers["default/observation0"]
    assert (sums.ravel() / 480).tolist() == [5, 150, 10_750]
    assert scores == {5}


def test_an_agent_keeps_the_saved_statistics(tmp_path):
    rig = Rig(f"env={TOYS}:SmoothCounter {NORMALIZED}")
    rig.store.merge_moments(np.array([2.0, 20, 232, 0, 0, 0]))  # Of 6 and 14.
    rig.set_weights({"mean/kernel": 1})
    path = rig.save(tmp_path / "model.h5")
    np.testing.assert_equal(read_checkpoint(path).normalizers, rig.checkpoint().normalizers)
    agent = asyncrl.load(path)
    assert [agent.act([12.0])[0] for _ in range(50)] == pytest.approx([0.462117] * 50)
