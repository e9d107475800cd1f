"""What the launcher makes of copies that do not leave each other alone."""

import uuid

import pytest

from asyncrl.config.layers import merge, parse_assignment
from asyncrl.errors import InputError
from asyncrl.launch.local import Launch
from asyncrl.launch.planning import make_plan
from asyncrl.launch.preflight import Probe
from asyncrl.launch.request import Request
from asyncrl.processes.signals import StopSignals
from tests.support.commands import ROOT
from tests.support.habit_envs import HABITS

LISTENS = f"Listens env.kwargs.name=asyncrl-test-{uuid.uuid4().hex}"


@pytest.fixture
def plan(monkeypatch, tmp_path):
    monkeypatch.setattr("asyncrl.config.resolve.usable_cores", lambda: 2)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.syspath_prepend(ROOT)
    monkeypatch.chdir(tmp_path)

    def make(assignments):
        request = Request(
            settings=merge(*map(parse_assignment, f"env={HABITS}:{assignments}".split()))
        )
        return make_plan(Launch(request), Probe(StopSignals()))

    return make


@pytest.mark.parametrize(
    ("env", "wanted", "note"),
    [
        ("Echo", (2, 16, None), ""),
        ("DrawsGlobally", (2, 16, None), ""),
        ("Alternates", (2, 16, None), ""),
        ("SharesItsCoin", (2, 4, True), "own process, because what one copy does changes"),
        ("OnePerProcess envs_per_worker=5", (2, 5, True), "two copies fail in one process"),
        ("Waits", (2, 16, True), "side by side in their own processes, because a step waits for"),
        ("Waits env.isolate=false", (2, 16, False), ""),
        ("Waits repeatable=true", (1, 16, None), ""),
        (
            "WaitsForAFile env.kwargs.seconds=0.02",
            (1, 16, None),
            "--workers 1, because two copies that step at the same",
        ),
        ("SharesAFile", (1, 1, None), "--envs-per-worker 1 --workers 1, because what one"),
        ("Listens", (1, 1, None), "fails to start (OSError: [Errno 98] Address already in use)"),
        ("Listens env.kwargs.per_worker=true", (2, 1, None), "with --envs-per-worker 1, because"),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_the_defaults_keep_copies_apart(plan, env, wanted, note):
    made = plan(env.replace("Listens", LISTENS))
    settings = made.settings
    assert (settings.workers, settings.envs_per_worker, settings.env.isolate) == wanted
    assert note in "".join(made.notes) and bool(made.notes) == bool(note)


def test_flags_that_cannot_work_are_refused_with_those_that_do(plan):
    with pytest.raises(InputError, match=r"needs --workers 1, because a second copy fails"):
        plan(f"{LISTENS} workers=2 envs_per_worker=1")


def test_the_environment_of_the_evaluations_is_checked_first(plan):
    with pytest.raises(InputError, match=r"evaluation.env: .* no argument 'pai'. Did you mean"):
        plan("Echo evaluation.every=1 evaluation.env.kwargs.pai=2")
