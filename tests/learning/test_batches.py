import numpy as np
import pytest

from asyncrl.envs.policies import SOLE
from asyncrl.learning.batches import make_batch_source
from tests.support.in_process import TOYS, Rig
from tests.support.trajectories import column, rollout, trajectory

DQN = f"env={TOYS}:Counter algo=dqn envs_per_worker=2 algo.rollout_length=5 steps=200"
DQN += " topology=workers"


@pytest.mark.parametrize(
    ("replay", "updates"),
    [
        ("replay=none", 20),
        ("replay.warmup=0 replay.ratio=4 replay.batch_size=8", 100),
        ("replay.warmup=0 replay.ratio=0.5 replay.batch_size=25", 4),
        ("replay.warmup=101 replay.ratio=1 replay.batch_size=10", 10),
        ("replay.warmup=202 replay.ratio=1 replay.batch_size=10 workers=2", 10),
        ("replay.warmup=1M replay.capacity=50 replay.ratio=1 replay.batch_size=10", 16),
    ],
)
def test_the_warm_up_and_the_ratio_set_the_number_of_updates(replay, updates):
    rig = Rig(f"{DQN} {replay}")
    rig.train()
    assert rig.store.count(0, 0)[:3] == (200, 40, updates)


def batches_of(assignments, *rollouts):
    rig = Rig(f"env={TOYS}:Counter replay.warmup=0 {assignments}")
    experience = make_batch_source(rig.policies, SOLE, 1, np.random.default_rng(0))
    return [list(experience.batches(each, 0.0)) for each in rollouts]


def steps(first):
    seen = np.float32([first, first + 1, first + 2])[:, None, None]
    return trajectory(seen[:-1], seen[1:], column(1, 1))


def test_the_number_of_replays_is_poisson_and_follows_the_new_rollout():
    settings = "algo=acer envs_per_worker=1 algo.rollout_length=2 replay.batch_size=6"
    rollouts = [rollout(steps(0), serial=serial) for serial in range(1500)]
    given = batches_of(f"{settings} replay.ratio=12", *rollouts)
    assert all(batches[0] is each.trajectory for batches, each in zip(given, rollouts, strict=True))
    assert {batch.rewards.shape for batches in given for batch in batches[1:]} == {(2, 3)}
    replays = [len(batches) - 1 for batches in given]
    assert (np.mean(replays), np.var(replays)) == pytest.approx((4, 4), rel=0.1)


def test_batches_that_are_sampled_together_are_whole_and_differ():
    settings = "algo=dqn envs_per_worker=1 algo.n_step=1 replay.batch_size=64 replay.ratio=96"
    [batches] = batches_of(settings, rollout(steps(0)))
    seen = [batch.observations["observation"].ravel() for batch in batches]
    assert len({tuple(x) for x in seen}) == len(batches) == 3
    for before, batch in zip(seen, batches, strict=True):
        assert (len(batch.weights), set(before)) == (64, {0, 1})
        assert (batch.next_observations["observation"].ravel() == before + 1).all()


@pytest.mark.parametrize("width", [1, 3, 4, 9])
def test_ppos_batch_is_the_same_however_wide_the_rollouts_are(width):
    seen = np.arange(4 * 36, dtype=np.float32).reshape(4, 36, 1)
    truncated = np.random.default_rng(0).random((3, 36)) < 0.3

    def part(columns):
        rewards = seen[:-1, columns, 0]
        whole = trajectory(
            seen[:-1, columns], -seen[1:, columns], rewards, False, truncated[:, columns]
        )
        return whole._replace(actions=rewards, start_state={"memory": seen[0, columns]})

    rollouts = [rollout(part(slice(start, start + width))) for start in range(0, 36, width)]
    given = batches_of("algo=ppo algo.rollout_length=3 algo.batch_size=12", *rollouts)
    wanted = [part(slice(start, start + 4)) for start in range(0, 36, 4)]
    np.testing.assert_equal([batch for batches in given for batch in batches], wanted)


def test_an_actors_priorities_are_the_first_ones():
    settings = "algo=apex envs_per_worker=1 replay.alpha=1 replay.batch_size=1000 replay.ratio=500"
    [[batch]] = batches_of(settings, rollout(steps(0), priorities=np.array([1.0, 9.0])))
    assert batch.observations["observation"].mean() == pytest.approx(0.9, abs=0.002)


def test_no_return_crosses_from_one_actor_to_another_or_over_a_lost_rollout():
    settings = "algo=dqn topology=central workers=2 envs_per_worker=1 algo.n_step=9 replay.ratio=64"
    sent = [(0, 0, 7), (100, 1, 8), (2, 0, 8), (50, 0, 10)]
    rollouts = [rollout(steps(first), worker, serial) for first, worker, serial in sent]
    [batch] = batches_of(settings, *rollouts)[-1]
    seen, after = (x["observation"].ravel() for x in (batch.observations, batch.next_observations))
    expected = {0: 4, 1: 4, 2: 4, 3: 4, 50: 52, 51: 52, 100: 102, 101: 102}
    assert dict(zip(seen.tolist(), after.tolist(), strict=True)) == expected
