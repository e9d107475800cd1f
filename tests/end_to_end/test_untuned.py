"""Problems as users write them are learned with no setting changed, or the run says why not."""

import pytest

import asyncrl
from asyncrl.runs.checkpoint import read_checkpoint
from tests.support.acting import TOYS
from tests.support.unit_envs import normalized_gauge

UNITS = "tests.support.unit_envs"


def score(shell, episodes):
    return asyncrl.evaluate(shell.folder / "run/best_model.h5", episodes=episodes, trust=True).mean


def test_auto_says_what_it_chose_and_keeps_to_it(shell):
    command = f"asyncrl-train --env {UNITS}:PriceTable --algo auto --workers 2"
    run = shell.run(f"{command} --steps 50k --out run")
    assert "Reading observation as numbers, each standardized" in run.out
    assert "--algo auto chose ppo: a step takes" in run.out
    assert run.err == "" and score(shell, 10) >= 9.5
    again = shell.run(f"{command} --steps 52k --resume run")
    assert "Training ppo" in again.out and "chose" not in again.out


def test_auto_takes_a_replay_for_costly_steps(shell):
    run = shell.run(f"asyncrl-train --env {UNITS}:SlowEcho --algo auto --workers 2 --dry-run")
    assert "name: dqn" in run.out and "isolate: true\n" in run.out


def test_a_wrappers_statistics_are_saved_with_the_agent(shell):
    run = shell.run(f"asyncrl-train --env {UNITS}:normalized_gauge --steps 100k --out run")
    assert "--algo auto would choose ppo" in run.out
    path = shell.folder / "run/best_model.h5"
    firsts = [asyncrl.evaluate(path, episodes=1, seed=seed, trust=True).mean for seed in range(4)]
    assert sum(firsts) >= 37
    env = normalized_gauge()
    asyncrl.load(path).restore_wrappers(env)
    assert env.obs_rms.mean == pytest.approx(100.5, abs=0.3)
    shell.run("asyncrl-train --resume run --steps 101k")
    state = read_checkpoint(shell.folder / "run/saved_model.h5").history.wrapper_state
    assert state["NormalizeObservation.obs_rms.count"] > 1000


@pytest.mark.parametrize(
    ("flags", "least"),
    [
        ("MinimumOrder --algo ppo --steps 100k", 8.5),
        ("FarGoal --algo ppo --steps 60k", 9),
        ("FarGoal --set env.kwargs.discrete=true --algo ppo --steps 80k", 9),
    ],
    ids=["one bound", "far goal", "far discrete goal"],
)
def test_awkward_actions_are_learned(shell, flags, least):
    shell.run(f"asyncrl-train --env {UNITS}:{flags} --workers 2 --out run")
    assert score(shell, 10) >= least


@pytest.mark.parametrize("fault", ["raise", "hang"])
def test_a_fault_in_random_play_does_not_end_the_run(shell, fault):
    run = shell.run(
        f"asyncrl-train --env {TOYS}:Faulty --algo auto --set env.kwargs.fault={fault} --dry-run "
        "--set env.kwargs.spared=nobody --set hang_timeout=1"
    )
    assert "name: ppo" in run.out and run.err == ""


def test_a_run_without_rewards_says_so(shell):
    run = shell.run(
        f"asyncrl-train --env {TOYS}:Counter --set env.kwargs.reward=0 --steps 5k --no-save"
    )
    assert "not clearly better than random play (0.00). No reward was ever seen" in run.err
