import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from asyncrl.replay.buffers import PrioritizedReplay, SumTree, UniformReplay
from asyncrl.replay.storage import TransitionStorage
from tests.support.trajectories import column, trajectory


def filled(alpha=None, valid=True):
    storage, rng = TransitionStorage(3, 1, 0.9), np.random.default_rng(0)
    if alpha is None:
        replay = UniformReplay(storage, rng)
    else:
        replay = PrioritizedReplay(storage, rng, 3, alpha)
    replay.add(trajectory(column(0, 1, 2), column(1, 2, 3), column(0, 0, 0), valid=valid))
    return replay


def shares_and_weights(replay, beta=1.0):
    slots, batch = replay.sample(12_000, beta)
    weights = dict(zip(slots.tolist(), batch.weights.tolist(), strict=True))
    return np.bincount(slots, minlength=3) / len(slots), [weights.get(slot) for slot in range(3)]


@pytest.mark.parametrize(
    ("alpha", "beta", "priorities", "weights"),
    [(1, 1, [1, 1, 2], [1, 1, 0.5]), (0.5, 0.5, [1, 1, 4], [1, 1, 0.70711])],
)
def test_priorities_give_shares_and_weights(alpha, beta, priorities, weights):
    replay = filled(alpha)
    replay.update_priorities(np.arange(3), np.array(priorities))
    shares, found = shares_and_weights(replay, beta)
    assert shares == pytest.approx([0.25, 0.25, 0.5], abs=0.001)
    assert found == pytest.approx(weights, abs=1e-5)


def test_a_new_transition_gets_the_highest_priority_so_far():
    replay = filled(alpha=1)
    replay.update_priorities(np.arange(3), np.array([1, 2, 4]))
    replay.add(trajectory(column(3), column(4), column(0)))
    assert shares_and_weights(replay)[0] == pytest.approx([0.4, 0.2, 0.4], abs=0.001)


def test_errors_of_zero_can_still_be_sampled():
    replay = filled(alpha=1)
    replay.update_priorities(np.arange(3), np.zeros(3))
    assert shares_and_weights(replay)[1] == [1, 1, 1]


@pytest.mark.parametrize("alpha", [None, 0.0, 0.6])
def test_reset_rows_are_never_sampled(alpha):
    shares, weights = shares_and_weights(filled(alpha, valid=column(1, 0, 1)))
    assert shares == pytest.approx([0.5, 0, 0.5], abs=0.02)
    assert weights == [1, None, 1]


@given(st.sampled_from([1, 2, 31, 32, 33, 1024, 1025, 40_000]), st.integers(0, 999))
def test_the_tree_agrees_with_a_cumulative_sum(capacity, seed):
    rng = np.random.default_rng(seed)
    tree, weights = SumTree(capacity), np.zeros(capacity)
    for _ in range(3):
        items = rng.integers(capacity, size=50)
        weights[items] = rng.integers(1, 9, size=50)
        tree.set(items, weights[items])
    positions = np.append(rng.integers(weights.sum(), size=99), 0).astype(float)
    assert tree.total == weights.sum()
    assert np.array_equal(tree.find(positions), weights.cumsum().searchsorted(positions, "right"))
    assert tree.find(np.array([tree.total])) == weights.nonzero()[0][-1]
