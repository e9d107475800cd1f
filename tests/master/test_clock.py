from types import SimpleNamespace

import pytest

from asyncrl.master import metrics


def test_start_up_and_suspension_do_not_count(monkeypatch):
    time = SimpleNamespace(monotonic=lambda: now)
    monkeypatch.setattr(metrics, "time", time)
    training = metrics.TrainingClock(seconds=100.0, steps=500)
    seen = []
    for now, steps in [(1, 500), (5, 500), (6, 510), (8, 550), (5000, 550), (5002, 590)]:  # noqa: B007
        training.tick(any_worker=True)
        training.record(steps)
        seen.append(training.seconds)
    assert seen == pytest.approx([100, 100, 100.2, 102.2, 102.2, 104.2])
    assert training.steps_per_second == pytest.approx(20)

    for now, any_worker in [(5003, False), (5020, False), (5021, True)]:  # noqa: B007
        training.tick(any_worker)
        training.record(590)
    assert (training.seconds, training.running) == (pytest.approx(104.2), False)


def test_a_slow_first_rollout_counts_in_full(monkeypatch):
    monkeypatch.setattr(metrics, "time", SimpleNamespace(monotonic=lambda: now))
    training, seen = metrics.TrainingClock(seconds=0.0, steps=0), []
    for now in (10, 14, 16, 19):  # noqa: B007
        training.tick(any_worker=True)
        training.record(0)
        seen.append(training.seconds)
    assert seen == [0, 0, 6, 9]


@pytest.mark.parametrize("has_reported", [True, False])
def test_steps_that_are_over_within_one_tick_take_time(has_reported):
    """A worker's steps may reach the master a tick before its first report does."""
    training = metrics.TrainingClock(seconds=100.0, steps=500)
    training.tick(any_worker=has_reported)
    training.record(750)
    assert training.seconds == pytest.approx(100.2)
