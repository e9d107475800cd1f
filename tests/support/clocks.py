"""A clock that moves only when a test or the code under test sleeps."""

from types import SimpleNamespace

import pytest


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    clock.sleep = lambda seconds: setattr(clock, "now", clock.now + seconds)
    for name in (
        "master.master",
        "master.metrics",
        "master.evaluation",
        "processes.deadlines",
        "processes.supervisor",
        "tasks.clients",
    ):
        monkeypatch.setattr(f"asyncrl.{name}.time", clock)
    return clock
