"""How a supervisor notices a fault, on a clock that the tests turn."""

import os
import re

import psutil
import pytest

from asyncrl.config import resolve
from asyncrl.processes import supervisor
from asyncrl.processes.child import Child, Exit
from asyncrl.processes.heartbeat import BUILDING, RESETTING, STEPPING, Heartbeat
from asyncrl.processes.supervisor import FatalError, Job, SupervisedJob, Supervisor, closing_all
from tests.support.commands import wait_for

DEFAULTS = resolve.check({"env": {"name": "CartPole"}})


def seconds_until(clock, happened):
    began = clock.now
    while not happened():
        clock.now += 0.5
        assert clock.now - began < 10_000
    return clock.now - began


def test_by_default_a_hung_environment_is_noticed_within_30_seconds(clock):
    heartbeat = Heartbeat()
    with heartbeat.limit(STEPPING, DEFAULTS.hang_timeout):
        for _ in range(100):  # Many slow copies are no hang.
            clock.now += 1
            heartbeat.beat()
            assert heartbeat.why_overdue() is None
        assert seconds_until(clock, heartbeat.why_overdue) == 20.5


def test_a_suspended_watcher_blames_nobody(clock):
    heartbeat = Heartbeat()
    clock.now += 3600
    assert heartbeat.why_overdue() is None


class Puppet:
    """Stands in for a task's process."""

    def __init__(self, *_, **__):
        self.ending = None

    def poll(self):
        return self.ending

    def stacks(self):
        return "its stacks"

    def kill(self):
        pass


@pytest.fixture
def job(clock, monkeypatch):
    monkeypatch.setattr(supervisor, "Child", Puppet)
    job = SupervisedJob(Job("worker:3", "", lambda heartbeat: None))
    job.check()
    return job


def crash(clock, job):
    """The seconds until its restart."""
    job.child.ending = Exit(crash="boom")
    assert job.check().kind == "restarting"
    return seconds_until(clock, lambda: job.check() or job.child)


def test_restarts_back_off_and_then_stop(clock, job):
    assert [crash(clock, job) for _ in range(5)] == [0.5, 1, 2, 4, 8]
    job.child.ending = Exit(crash="boom")
    assert job.check().text == "worker:3 crashed, and is given up after 5 restarts in a row"
    clock.now += 1000
    assert (job.check(), job.child) == (None, None)


def test_a_task_that_has_worked_for_a_while_starts_its_row_anew(clock, job):
    assert [crash(clock, job) for _ in range(2)] == [0.5, 1]
    for _ in range(31):
        clock.now += 1
        job.heartbeat.beat()
        assert job.check() is None
    assert crash(clock, job) == 0.5


def test_a_slow_start_is_no_work(clock, job):
    for delay in (0.5, 1):
        with job.heartbeat.limit(BUILDING, 600):
            for _ in range(40):
                clock.now += 1
                assert job.check() is None
        assert crash(clock, job) == delay


def test_a_supervisor_that_dies_is_reported_once():
    doomed = Supervisor(["worker:1"], lambda channel: os._exit(3))
    [event] = wait_for(lambda: doomed.poll(0.1), "its end")
    assert (event.kind, event.text) == ("failed", "the supervisor of worker:1 is gone")
    assert doomed.poll() == []
    with closing_all(doomed):
        assert doomed.is_gone


def test_a_nan_is_not_restarted(clock, job):
    job.child.ending = Exit(error=FatalError("a reward is NaN."))
    assert job.check()[:3] == ("fatal", ["worker:3"], "worker:3: a reward is NaN.")
    clock.now += 1000
    assert (job.check(), job.child) == (None, None)


def wait_in(clock, job, place, seconds):
    """Returns the event that ends the wait early, if one does."""
    with job.heartbeat.limit(place, None if place == STEPPING else 600):
        for _ in range(seconds):
            clock.now += 1
            if event := job.check():
                seconds_until(clock, lambda: job.check() or job.child)
                return event
    return job.check()


def test_a_slow_first_reset_teaches_what_is_normal_and_a_real_hang_is_still_caught(clock, job):
    assert wait_in(clock, job, RESETTING, 31) is None
    assert wait_in(clock, job, STEPPING, 31) is None
    hang = wait_in(clock, job, STEPPING, 1000)
    assert "has not returned for 150 s" in hang.detail and hang.stacks == "its stacks"


def test_each_restart_for_a_hang_gives_more_time_up_to_a_limit(clock, job):
    limits = [wait_in(clock, job, STEPPING, 1000).detail.split()[6] for _ in range(4)]
    assert limits == ["20", "100", "180", "180"]


def test_a_child_that_holds_the_gil_gives_its_stacks():
    def backtrack():
        return re.match(r"(a+)+$", "a" * 99 + "b")

    child = Child("test", backtrack)
    try:
        wait_for(lambda: psutil.Process(child.pid).cpu_times().user > 0.2, "the child")
        assert "in backtrack" in child.stacks()
    finally:
        child.kill()
