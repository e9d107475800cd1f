import pytest

from asyncrl.rl.n_step import n_step_transitions
from tests.support.trajectories import column, trajectory


@pytest.mark.parametrize(
    ("endings", "target", "bootstrap_from"),
    [
        ({}, 2.75, 3),
        ({"truncated": column(0, 1, 0, 0)}, 3.5, -2),
        ({"truncated": column(1, 0, 0, 0)}, 5, -1),
        ({"terminated": column(0, 1, 0, 0)}, 1.5, 2),
    ],
)
def test_three_step_targets_with_a_bootstrap_of_eight(endings, target, bootstrap_from):
    steps = trajectory(column(0, 1, 2, 3), column(-1, -2, -3, -4), column(1, 1, 1, 1), **endings)
    result = n_step_transitions(steps, 3, 0.5)
    assert result.returns[0] + result.discounts[0] * 8 == target
    assert result.next_observations["observation"][0] == bootstrap_from


def test_returns_shorten_at_the_end_of_a_rollout_and_stay_in_their_column():
    steps = trajectory(
        [[0, 10], [1, 11]], [[0, 0], [2, 12]], [[1, 10], [2, 20]], valid=[[True, False], [True] * 2]
    )
    result = n_step_transitions(steps, 3, 0.5)
    assert result.returns.tolist() == [2, 20, 2, 20]
    assert result.discounts.tolist() == [0.25, 0.25, 0.5, 0.5]
    assert result.next_observations["observation"].tolist() == [2, 12, 2, 12]
    assert result.weights.tolist() == [1, 0, 1, 1]
