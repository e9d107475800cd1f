"""A real run of each format version still opens, plays and resumes."""

import shutil

import pytest

import asyncrl
from asyncrl.runs.checkpoint import FORMAT_VERSION, read_checkpoint
from tests.support.commands import ROOT

FIXTURES = ROOT / "tests/fixtures"


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
@pytest.mark.parametrize(
    ("name", "least"),
    [("a3c-pendulum", -500), ("dqn-cartpole", 150), ("sac-homing", -0.5), ("ppo-lstm-cues", 0.9)],
)
def test_stored_runs(shell, version, name, least):
    run = shutil.copytree(FIXTURES / f"format-{version}" / name, shell.folder / "run")
    assert asyncrl.evaluate(run / "best_model.h5", episodes=5, trust=True).mean >= least
    before, rows = read_checkpoint(run / "saved_model.h5").history, shell.metrics()
    shell.run(f"asyncrl-train --resume run --steps {before.steps + 3000}")
    after = read_checkpoint(run / "saved_model.h5").history
    assert before.updates and all(after.updates[k] > n > 0 for k, n in before.updates.items())
    assert shell.metrics()[: len(rows)] == rows
