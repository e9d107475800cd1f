import pytest

from asyncrl.envs.policies import SOLE
from asyncrl.runs.checkpoint import History
from asyncrl.training.scoreboard import Scoreboard


def report(worker, exploration, *episodes, info=None):
    return {
        "task": f"worker:{worker}",
        "exploration": exploration,
        "wrappers": None,
        "episodes": [(*episode, SOLE, info or {}) for episode in episodes],
    }


def test_the_wrappers_that_have_run_longest_are_remembered():
    board = Scoreboard(History(wrapper_state={"mean": 1}))
    for rollouts, mean, wanted in [(0, 2, 1), (50, 3, 3), (4, 9, 3)]:
        board.add([report(0, 0.0) | {"wrappers": [rollouts, {"mean": mean}]}])
        assert board.remembered()["wrapper_state"] == {"mean": wanted}


def test_the_least_exploring_worker_that_is_alive_leads():
    board = Scoreboard(History(leading_scores=[7.0]))
    board.add([report(1, 0.3, (5, 10.0, 1)), report(0, 0.01, (9, 50.0, 1))])
    assert board.leading_scores() == [7, 50]
    assert board.leading_scores(lost={"worker:0"}) == [7, 10]


def test_the_mean_is_of_the_last_hundred_episodes_in_the_order_that_they_ended():
    board = Scoreboard(History(recent_scores=[-999.0]))
    late = [(100 + step, 2.0, 4) for step in range(100)]
    board.add([report(0, 0, *late), report(1, 0, (50, -999.0, 1))])
    assert board.figures() == {"return_mean": 2, "length_mean": 4}


def test_a_figure_of_the_info_is_averaged_over_the_episodes_that_have_it():
    board = Scoreboard(History())
    for info in ({"is_success": 1.0, "fuel": 6.0}, {"is_success": 0.0}, {"is_success": 0.0}, {}):
        board.add([report(0, 0, (1, 0.0, 1), info=info)])
    assert board.figures()["info/is_success"] == pytest.approx(1 / 3)
    assert board.figures()["info/fuel"] == 6


def test_only_a_leading_episode_is_news():
    board = Scoreboard(History(leading_scores=[7.0]))
    board.add([report(0, 0.01), report(1, 0.3, (5, 10.0, 1))])
    assert not board.take_news()
    board.add([report(0, 0.01, (9, 7.0, 1))])
    assert (board.take_news(), board.take_news()) == (1, 0)
