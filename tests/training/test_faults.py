"""What notices a fault, on a clock that the tests turn."""

import os
from types import SimpleNamespace

import pytest

from asyncrl.config import resolve
from asyncrl.distributed.cluster import Task
from asyncrl.errors import RunError
from asyncrl.training import waiting
from asyncrl.training.processes import Ending
from asyncrl.training.roster import Roster
from asyncrl.training.supervision import keeper
from asyncrl.training.supervision.pulse import BUILDING, STEPPING, Pulse
from asyncrl.training.supervision.site import Fatal
from asyncrl.training.watchdog import Watchdog
from tests.support.commands import wait_for
from tests.support.displays import Transcript

DEFAULTS = resolve.check({"env": {"name": "CartPole"}})


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    for module in (waiting, keeper):
        monkeypatch.setattr(module, "time", clock)
    return clock


def seconds_until(clock, happened):
    began = clock.now
    while not happened():
        clock.now += 0.5
        assert clock.now - began < 10_000
    return clock.now - began


def test_by_default_a_silent_worker_is_noticed_within_30_seconds(clock):
    display = Transcript()
    roster = Roster(display, DEFAULTS.hang_timeout, greet=False)
    roster.update([{"task": f"worker:{number}", "resting": False} for number in (0, 1)], [], [])
    assert (
        seconds_until(clock, lambda: roster.update([], [{"task": "worker:0"}], []) or roster.lost)
        == 25.5
    )
    roster.update([{"task": "worker:1", "resting": False}], [], [])
    assert display == [
        "warning: worker:1 has been silent for 25 s (1 worker(s) left).",
        "worker:1 is back.",
    ]
    assert (roster.alive, roster.lost) == (2, set())


def test_by_default_a_hung_environment_is_noticed_within_30_seconds(clock):
    pulse = Pulse()
    with pulse.limit(STEPPING, DEFAULTS.hang_timeout):
        for _ in range(100):  # Many slow copies are no hang.
            clock.now += 1
            pulse.beat()
            assert pulse.complaint() is None
        assert seconds_until(clock, pulse.complaint) == 20.5
        assert "its environment has not returned for 20 s" in pulse.complaint()


def test_a_suspended_watcher_blames_nobody(clock):
    pulse = Pulse()
    clock.now += 3600
    assert pulse.complaint() is None


class Puppet:
    """Stands in for a task's process."""

    def __init__(self, *_, **__):
        self.ending = None

    def poll(self):
        return self.ending

    def kill(self):
        pass


@pytest.fixture
def charge(clock, monkeypatch):
    monkeypatch.setattr(keeper, "Child", Puppet)
    charge = keeper.Charge(Task("worker", 3), lambda pulse: None)
    charge.tend()
    return charge


def crash(clock, charge):
    """The seconds until its restart."""
    charge.child.ending = Ending(crash="boom")
    assert charge.tend().kind == "setback"
    return seconds_until(clock, lambda: charge.tend() or charge.child)


def test_restarts_back_off_and_then_stop(clock, charge):
    assert [crash(clock, charge) for _ in range(5)] == [0.5, 1, 2, 4, 8]
    charge.child.ending = Ending(crash="boom")
    assert charge.tend().text == "worker:3 crashed, and is given up after 5 restarts in a row"
    clock.now += 1000
    assert (charge.tend(), charge.child) == (None, None)


def test_a_task_that_has_worked_for_a_while_starts_its_row_anew(clock, charge):
    assert [crash(clock, charge) for _ in range(2)] == [0.5, 1]
    for _ in range(31):
        clock.now += 1
        charge._pulse.beat()
        assert charge.tend() is None
    assert crash(clock, charge) == 0.5


def test_a_slow_start_is_no_work(clock, charge):
    for delay in (0.5, 1):
        with charge._pulse.limit(BUILDING, 600):
            for _ in range(40):
                clock.now += 1
                assert charge.tend() is None
        assert crash(clock, charge) == delay


def test_a_keeper_that_dies_is_reported_once():
    doomed = keeper.Keeper("doomed", [Task("worker", 1)], lambda channel: os._exit(3))
    [event] = wait_for(lambda: doomed.poll(0.1), "its end")
    assert (event.kind, event.text) == ("abandoned", "the keeper of worker:1 is gone")
    assert doomed.poll() == []
    doomed.close()


def test_a_nan_is_not_restarted(clock, charge):
    charge.child.ending = Ending(error=Fatal("a reward is NaN."))
    assert charge.tend()[:3] == ("fatal", [Task("worker", 3)], "worker:3: a reward is NaN.")
    clock.now += 1000
    assert (charge.tend(), charge.child) == (None, None)


@pytest.mark.parametrize(
    ("missing", "seconds", "message"),
    [("a worker", 200.5, "gave up waiting for a worker after 200 s"), (None, 100.5, "for 100 s")],
)
def test_a_run_in_which_nothing_happens_has_a_deadline(clock, missing, seconds, message):
    settings = DEFAULTS.model_copy(update={"wait_timeout": 200, "stall_timeout": 100})
    watchdog = Watchdog(settings, Transcript().note, quiet=1)
    with pytest.raises(RunError, match=message):
        seconds_until(clock, lambda: watchdog.check(0, missing))
    assert clock.now == seconds
