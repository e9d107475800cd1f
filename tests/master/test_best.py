from itertools import count

import pytest

from asyncrl.master.checkpoints import BestTracker


def winners(*looks, after=0):
    """Each look is the episodes that are new. A checkpoint is the number of its look.

    The looks are a second apart, and begin `after` that many seconds of training.
    """
    now, scores, record, found = 0, [], None, []
    contest = BestTracker(2, lambda: now)
    for now, new in zip(count(1), looks):
        scores += new
        if won := contest.new_best(scores, len(new), after + now, record):
            found.append(won)
            record = won[1]
    return found


@pytest.mark.parametrize(
    ("looks", "expected"),
    [
        pytest.param([[9], [1], [2], [10]], [(2, 5), (4, 6)], id="a score takes a whole window"),
        pytest.param([[1, 1, 7, 7]], [(1, 4)], id="every new episode counts"),
        pytest.param([[5, 5], [5, 5], [1, 1]], [(1, 5)], id="a tie before a collapse"),
        pytest.param([[5, 5], [5], [5], [5], [1]], [(1, 5), (2, 5)], id="a tie that holds"),
        pytest.param([[5, 5], [5], [], [], [5]], [(1, 5)], id="time alone proves nothing"),
        pytest.param([[5, 5], [5, 5], [1], [5, 5]], [(1, 5)], id="a record that has held stays"),
        pytest.param(
            [[5, 5], [5, 5], [1], [5, 5], [5, 5]], [(1, 5), (4, 5)], id="a dip ends a claim"
        ),
        pytest.param([[5, 5], [5], [1], [1], [5, 5]], [(1, 5), (5, 5)], id="a record that fell"),
        pytest.param([[5, 5], [1], [5, 5], [5]], [(1, 5), (3, 5)], id="its successor gets time"),
    ],
)
def test_the_best_weights(looks, expected):
    assert winners(*looks) == expected


def test_late_in_a_run_a_lucky_streak_does_not_beat_steady_play():
    looks = [[5, 5], [0, 0], [8, 8], [6, 6], [6, 6], [6, 6]]
    assert winners(*looks)[-1] == (3, 8)
    assert winners(*looks, after=50) == [(1, 5), (5, 20 / 3)]
