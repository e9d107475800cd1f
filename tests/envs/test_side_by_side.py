"""Copies that step at the same time, each in its own process."""

import threading
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from asyncrl.config.settings import EnvSettings
from asyncrl.envs.batch import Monitor
from asyncrl.envs.factory import make_batch
from tests.support.acting import Sole, started
from tests.support.commands import DEADLINE, ROOT, wait_for
from tests.support.habit_envs import HABITS


class Working(Monitor):
    recovers = leaves_behind = True


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(ROOT)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def held(monkeypatch):
    """Two copies, of which the first has just begun a reset that does not end."""
    monkeypatch.setattr("asyncrl.envs.simulated._OVERDUE", DEADLINE)
    settings = EnvSettings(name=f"{HABITS}:HeldInReset", isolate=True)
    with closing(make_batch(settings, 2, monitor=Working())) as envs:
        envs.reset([0, 1])
        envs._simulations[1].step(0)  # Now the two episodes end in different steps.
        Path("hold").touch()
        wait_for(lambda: Sole(envs).step([0, 0]).truncated[0], "the episode's end")
        yield Sole(envs)
        Path("hold").unlink(missing_ok=True)


def test_all_copies_are_in_a_step_at_once_and_leave_no_process():
    before = set(psutil.Process().children(recursive=True))
    with closing(started(f"{HABITS}:Meets", 3, isolate=True)) as envs:
        assert Sole(envs).step([0, 0, 0]).observations["observation"][:, 1].tolist() == [1, 1, 1]
    assert set(psutil.Process().children(recursive=True)) <= before


def test_they_give_the_steps_that_copies_in_turn_give():
    records = []
    for isolate in (False, True):
        with closing(started(f"{HABITS}:Echo", 3, isolate=isolate)) as envs:
            steps = (Sole(envs).step([0, 1, 1]) for _ in range(12))
            parts = (
                (x.observations["observation"], x.rewards, x.truncated, x.valid) for x in steps
            )
            records.append([[x.tolist() for x in part] for part in parts])
    assert records[0] == records[1]


def test_a_slow_reset_holds_up_no_other_copy(held):
    steps = [held.step([0, 0]) for _ in range(12)]  # The other copy resets twice meanwhile.
    assert [x.valid.tolist() for x in steps] == [[False, True]] * 12
    assert not any(x.rewards[0] or x.truncated[0] for x in steps)
    assert held.envs.wrapper_state() == {}
    Path("hold").unlink()
    step = wait_for(lambda: (x := held.step([0, 0])).valid[0] and x, "the reset's end")
    assert step.observations["observation"][0, 1] == 1  # It is the new episode's first step.


def test_a_copy_that_dies_in_its_reset_is_replaced(held):
    psutil.Process(held.envs.copies._bridges[0]._process.pid).kill()
    wait_for(lambda: held.step([0, 0]).dropped is not None, "the fault")
    assert held.step([0, 0]).valid[0]


def test_closing_waits_for_copies_that_a_signal_has_ended():
    envs = started(f"{HABITS}:ClosesSlowly", 2, isolate=True)
    for bridge in (envs.copies._template, *envs.copies._bridges.values()):
        psutil.Process(bridge._process.pid).terminate()
    envs.close()
    assert len(list(Path().glob("*.closed"))) == 2


def test_an_overdue_reset_holds_up_the_batch_for_the_watchdog_to_see(held):
    held.envs._resetting[0] -= 10 * DEADLINE
    threading.Timer(0.2, Path("hold").absolute().unlink).start()
    held.step([0, 0])
    assert not Path("hold").exists() and held.step([0, 0]).valid[0]
