import copy
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from asyncrl.envs.policies import SOLE
from asyncrl.learning.batches import make_batch_source
from asyncrl.replay.storage import SequenceStorage, TransitionStorage
from asyncrl.rl.exploration import Behaviour
from tests.support.acting import OWN, make_actor
from tests.support.in_process import Rig
from tests.support.trajectories import column, rollout, trajectory


def read_all(storage):
    return storage.read(np.arange(storage.filled), np.ones(storage.filled))


def test_returns_never_cross_the_write_position():
    storage = TransitionStorage(rows=4, n_step=3, gamma=0.5)
    storage.add(trajectory(column(0, 1, 2), column(1, 2, 3), column(100, 100, 100)))
    storage.add(trajectory(column(3, 4, 5), column(4, 5, 6), column(1, 1, 1)))
    result = read_all(storage)
    assert result.observations["observation"].tolist() == [4, 5, 2, 3]
    assert (result.returns + 8 * result.discounts).tolist() == [3.5, 5, 101.75, 2.75]
    assert result.next_observations["observation"].tolist() == [6, 6, 5, 6]


@given(*[st.integers(1, most) for most in (4, 3, 5, 8, 6, 999)])
def test_storage_agrees_with_a_list_of_everything(length, width, n, spare_rows, rollouts, seed):
    rng = np.random.default_rng(seed)
    total, rows = length * rollouts, length + spare_rows - 1
    seen = rng.normal(size=(total + 1, width))
    rewards = rng.normal(size=(total, width)).astype("f")
    ending = rng.choice(3, (total, width), p=[0.6, 0.2, 0.2])
    following = np.where(ending == 2, rng.normal(size=ending.shape), seen[1:])
    storage = TransitionStorage(rows, n, 0.9)
    for start in range(0, total, length):
        now = slice(start, start + length)
        storage.add(
            trajectory(seen[now], following[now], rewards[now], ending[now] == 1, ending[now] == 2)
        )
    result = read_all(storage)
    for t in range(max(0, total - rows), total):
        for env in range(width):
            last = t
            while last < min(t + n, total) - 1 and not ending[last, env]:
                last += 1
            slot = t % rows * width + env
            expected = sum(0.9**k * r for k, r in enumerate(rewards[t : last + 1, env]))
            discount = 0 if ending[last, env] == 1 else 0.9 ** (last + 1 - t)
            assert result.observations["observation"][slot] == seen[t, env]
            assert result.next_observations["observation"][slot] == following[last, env]
            assert result.returns[slot] == pytest.approx(expected, abs=1e-5)
            assert result.discounts[slot] == pytest.approx(discount)


@pytest.mark.parametrize("limit", [11, 1000], ids=["truncations", "lives and games"])
def test_frames_stored_once_read_back_as_the_stacks_that_were_seen(limit):
    actor = make_actor(f"env=Breakout env.frame_size=16 env.max_episode_steps={limit}", 2, 9)
    once, whole = TransitionStorage(20, 3, 0.9, frame_stack=4), TransitionStorage(20, 3, 0.9)
    games = 0
    for _ in range(40):
        steps, episodes = actor.unroll(Behaviour("softmax"))
        games += len(episodes)
        once.add(steps)
        whole.add(steps)
        np.testing.assert_equal(read_all(once), read_all(whole))
    assert games >= 2


@pytest.mark.parametrize(("rows", "limit"), [(5, 7), (23, 7), (40, 1000)])
def test_sequences_read_back_as_they_came_from_actors_that_restart(rows, limit):
    def new_actor():
        return make_actor(f"env=Breakout env.frame_size=12 env.max_episode_steps={limit}", 2, 5)

    rng, actors = np.random.default_rng(0), [new_actor(), new_actor()]
    storage, stored = SequenceStorage(rows, 5, frame_stack=4, lanes=2), {}
    for turn in range(60):
        lane = int(rng.random() < 0.3)
        if turn % 7 == 6:
            actors[lane].unroll(Behaviour("softmax"))  # It never arrives.
            storage.interrupt(lane)
        steps = copy.deepcopy(actors[lane].unroll(Behaviour("softmax"))[0])
        steps = steps._replace(policy={"preferences": rng.random((5, 2, 4))})
        slots = storage.add(steps, lane)[:2]
        stored[slots[0]] = steps
        starts = storage.starts.nonzero()[0]
        assert set(slots) <= set(starts)
        for pair in starts.reshape(-1, 2):
            np.testing.assert_equal(storage.read(pair, steps.weights), stored[pair[0]])


@pytest.mark.parametrize("name", [f"{OWN}:Relay", f"{OWN}:Cue"])
def test_stacks_that_start_as_copies_read_back_as_they_came(name):
    actor, storage = make_actor(f"env={name} env.frame_stack=3", 2, 5), SequenceStorage(12, 5, 3)
    for _ in range(6):
        steps = actor.unroll(Behaviour("softmax"))[0]
        slots = storage.add(steps)[: len(steps.weights)]
        np.testing.assert_equal(storage.read(slots, steps.weights), steps)


@pytest.mark.parametrize(("burn_in", "starts"), [(0, [0, 1, 6]), (1, [0])])
def test_a_sequence_with_nothing_to_learn_from_is_not_offered(burn_in, starts):
    storage, zeros = SequenceStorage(8, 2, burn_in=burn_in), np.zeros((2, 3))
    for valid in ([[1, 1, 0], [1, 0, 0]], [[1, 0, 0], [0, 0, 0]]):
        storage.add(trajectory(zeros, zeros, zeros, valid=valid))
    assert storage.starts.nonzero()[0].tolist() == starts


def test_a_sequence_keeps_its_first_state_and_waits_for_the_steps_of_its_burn_in():
    storage, offered = SequenceStorage(9, 3, burn_in=2), []
    for first in range(0, 18, 3):
        if first == 12:
            storage.interrupt(0)
        times = column(first, first + 1, first + 2)
        steps = trajectory(times, times + 1, times)
        storage.add(steps._replace(start_state={"memory": np.float32([[-first]])}))
        starts = storage.starts.nonzero()[0]
        offered.append([])
        for slot in starts:
            read = storage.read(slot[None], np.ones(1))
            start = -read.start_state["memory"].item()
            assert read.observations["observation"].ravel().tolist() == [*start + np.arange(5)]
            assert read.bootstrap_observations["observation"].tolist() == [start + 5]
            offered[-1].append(start)
    assert list(map(sorted, offered)) == [[], [0], [0, 3], [3, 6], [], [12]]


@pytest.mark.parametrize("algo", ["dqn", "apex", "acer", "impala replay=prioritized"])
def test_an_atari_transition_takes_under_eight_kilobytes(algo):
    rig = Rig(f"env=Pong algo={algo} envs_per_worker=4 replay.capacity=4000 network.hidden=[]")
    stacks = np.ones((2, 4, 4, 84, 84), np.uint8)
    steps = trajectory(stacks, stacks, np.zeros((2, 4)))
    steps = steps._replace(policy={"preferences": np.zeros((2, 4, 18), np.float32)})
    tracemalloc.start()
    experience = make_batch_source(rig.policies, SOLE, 4, np.random.default_rng(0))
    list(experience.batches(rollout(steps), 0.0))
    size, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert 84 * 84 < size / 4000 < 7250
