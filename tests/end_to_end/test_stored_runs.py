"""A real run of each format version still opens, plays and resumes."""

import shutil

import numpy as np
import pytest

import asyncrl
from asyncrl.runs.checkpoint import read_checkpoint
from asyncrl.version import FORMAT_VERSION
from tests.support.commands import ROOT

FIXTURES = ROOT / "tests/fixtures"
RUNS = [
    (1, "a3c-pendulum", -500),
    (1, "dqn-cartpole", 150),
    (1, "sac-homing", -0.5),
    (1, "ppo-lstm-cues", 0.9),
    (2, "ppo-gauge", 9),
    (2, "ppo-dose", 8.99),
    (2, "dqn-bits", -4),
]


def test_every_version_has_a_run():
    assert {version for version, _, _ in RUNS} == set(range(1, FORMAT_VERSION + 1))


@pytest.mark.parametrize(("version", "name", "least"), RUNS)
def test_stored_runs(shell, version, name, least):
    run = shutil.copytree(FIXTURES / f"format-{version}" / name, shell.folder / "run")
    assert asyncrl.evaluate(run / "best_model.h5", episodes=5, trust=True).mean >= least
    before, rows = read_checkpoint(run / "saved_model.h5").history, shell.metrics()
    resumed = shell.run(f"asyncrl-train --resume run --steps {before.steps + 3000}")
    if (run / "saved_replay").exists() and version > 1:
        assert "Refilling the replay with 2,000 saved" in resumed.out and resumed.err == ""
    after = read_checkpoint(run / "saved_model.h5").history
    assert before.updates and all(after.updates[k] > n > 0 for k, n in before.updates.items())
    assert shell.metrics()[: len(rows)] == rows
    found_anew = {"steps": True, "env": {"action_mask"}}
    old, new = (
        read_checkpoint(folder / "saved_model.h5").settings.model_dump(exclude=found_anew)
        for folder in (FIXTURES / f"format-{version}" / name, run)
    )
    assert new == old


def test_an_agent_of_version_1_acts_as_it_did():
    """The actions are those that 0.1.0 gives, the last one far beyond where it clips."""
    agent = asyncrl.load(FIXTURES / "format-1/sac-homing/best_model.h5")
    actions = [float(agent.act(seen)) for seen in ([0.1, 1], [-0.3, 2], [0.2, -40])]
    assert actions == pytest.approx([-0.279724, 0.735151, -0.8289], abs=1e-5)


def test_an_agent_of_version_1_keeps_the_crop_of_its_pictures():
    """The strides do not fit this size. The probabilities are those that 0.1.0 gives."""
    agent = asyncrl.load(FIXTURES / "format-1/a3c-breakout/best_model.h5")
    frames = np.random.default_rng(0).integers(0, 256, (1, 4, 40, 40), np.uint8)
    wanted = [0.248770, 0.248948, 0.253096, 0.249186]
    assert agent.probabilities(frames)[0] == pytest.approx(wanted, abs=2e-6)


def test_a_new_run_starts_from_weights_of_version_1(shell):
    donor = FIXTURES / "format-1/a3c-pendulum/best_model.h5"
    shell.run(f"asyncrl-train --env Pendulum --init-from {donor} --steps 1k --out run")
    assert asyncrl.evaluate(shell.folder / "run", episodes=5).mean >= -500
