import pytest

from asyncrl.distributed.messages import Report
from asyncrl.envs.policies import SOLE
from asyncrl.master.metrics import Scores
from asyncrl.runs.checkpoint import History


def report(worker, exploration, *episodes, info=None):
    ended = [(*episode, SOLE, info or {}) for episode in episodes]
    return Report(f"worker:{worker}", exploration, ended)


def test_the_wrappers_that_have_run_longest_are_history():
    scores = Scores(History(wrapper_state={"mean": 1}))
    for rollouts, mean, wanted in [(0, 2, 1), (50, 3, 3), (4, 9, 3)]:
        scores.add([report(0, 0.0)._replace(wrappers=(rollouts, {"mean": mean}))])
        assert scores.history()["wrapper_state"] == {"mean": wanted}


def test_the_least_exploring_worker_that_is_alive_leads():
    scores = Scores(History(leading_scores=[7.0]), lost := set())
    scores.add([report(1, 0.3, (5, 10.0, 1)), report(0, 0.01, (9, 50.0, 1))])
    assert scores.leading == [7, 50]
    lost.add("worker:0")
    assert scores.leading == [7, 10]


def test_the_mean_is_of_the_last_hundred_episodes_in_the_order_that_they_ended():
    scores = Scores(History(recent_scores=[-999.0]))
    late = [(100 + step, 2.0, 4) for step in range(100)]
    scores.add([report(0, 0, *late), report(1, 0, (50, -999.0, 1))])
    assert scores.row() == {"return_mean": 2, "length_mean": 4}


def test_a_figure_of_the_info_is_averaged_over_the_episodes_that_have_it():
    scores = Scores(History())
    for info in ({"is_success": 1.0, "fuel": 6.0}, {"is_success": 0.0}, {"is_success": 0.0}, {}):
        scores.add([report(0, 0, (1, 0.0, 1), info=info)])
    assert scores.row()["info/is_success"] == pytest.approx(1 / 3)
    assert scores.row()["info/fuel"] == 6


def test_only_a_leading_episode_is_news():
    scores = Scores(History(leading_scores=[7.0]))
    scores.add([report(0, 0.01), report(1, 0.3, (5, 10.0, 1))])
    assert not scores.take_new_count()
    scores.add([report(0, 0.01, (9, 7.0, 1))])
    assert (scores.take_new_count(), scores.take_new_count()) == (1, 0)
