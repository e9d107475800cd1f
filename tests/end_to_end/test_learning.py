"""Each algorithm learns, through the real commands and real servers."""

import shlex

import pytest

import asyncrl
from tests.support.acting import OWN, TOYS
from tests.support.goal_envs import GOALS

REQUIRED = {"step", "time", "episodes", "updates", "return_mean", "steps_per_s", "workers"}


def test_a3c_solves_cartpole_and_the_printed_command_plays_it(shell):
    # gRPC would follow these to a port where nothing listens.
    shell.environment |= dict.fromkeys(["http_proxy", "grpc_proxy"], "http://127.0.0.1:9")
    shell.environment["no_proxy"] = ""
    run = shell.run("asyncrl-train --env cartpole --workers 2 --stop-at-return 475 --steps 2M")
    assert run.err == ""
    assert "cartpole is Gymnasium's CartPole-v1" in run.out
    assert "Stopped by stop_at_return" in run.out
    [folder] = (shell.folder / "runs").iterdir()
    rows = shell.metrics(folder)
    assert all(row.keys() >= REQUIRED for row in rows)
    assert (rows[-1]["step"], rows[-1]["workers"]) == (shell.steps_saved(folder), 2)
    assert any(row["staleness"] for row in rows)
    assert shell.evaluate("best_model.h5 --episodes 20")["mean"] >= 300

    command = run.out.split("Watch it play: ")[1].splitlines()[0]
    played = shell.run([*shlex.split(command), "--episodes", "1", "--max-episode-steps", "20"])
    assert played.err == ""
    assert f"There is no display. Recorded runs/{folder.name}/best_model.mp4" in played.out
    assert (folder / "best_model.mp4").read_bytes()[4:8] == b"ftyp"


@pytest.mark.parametrize("algo", ["dqn", "apex", "acer", "impala", "ppo"])
def test_cartpole_is_learned(shell, algo):
    run = shell.run(
        f"asyncrl-train --env CartPole --algo {algo} --workers 2 --stop-at-return 200 --out run"
    )
    assert run.err == ""
    best = shell.folder / "run/best_model.h5"
    assert asyncrl.evaluate(best, episodes=20).mean >= 100  # Random play: 22.


@pytest.mark.parametrize("algo", ["ddpg", "td3", "sac"])
def test_steering_is_learned(shell, algo):
    shell.run(
        f"asyncrl-train --env {TOYS}:Homing --algo {algo} --workers 2 --steps 4k --out run "
        "--set replay.warmup=500 --set replay.ratio=16 --set replay.batch_size=64"
    )
    assert asyncrl.evaluate(shell.folder / "run", episodes=20, trust=True).mean >= -0.5  # Idle: -1.


def test_mixed_actions_are_learned_through_frozen_and_normalized_layers(shell):
    run = shell.run(
        f"asyncrl-train --env {OWN}:Dose --algo ppo --workers 2 --stop-at-return 8.5 --out run "
        "--network tests.support.own_networks:ordinary --set algo.batch_size=512"
    )
    assert run.err == ""
    assert asyncrl.evaluate(shell.folder / "run", episodes=20, trust=True).mean >= 8  # Random: 3.


def test_auto_learns_a_sparse_goal_with_hindsight(shell):
    run = shell.run(
        f"asyncrl-train --env {GOALS}:Bits --set env.kwargs.count=12 --algo auto --workers 2 "
        "--steps 40k --out run"
    )
    assert "replay with hindsight" in run.out and run.err == ""
    assert asyncrl.evaluate(shell.folder / "run", episodes=50, trust=True).success_rate >= 0.8


def test_an_untrained_agent_fails_those_tests(shell):
    shell.run("asyncrl-train --env CartPole --steps 20k --set optimizer.learning_rate=0 --out run")
    assert shell.evaluate("run/best_model.h5 --episodes 20")["mean"] < 50


SMALL_REPLAY = "--set replay.warmup=200 --set replay.capacity=400"


@pytest.mark.parametrize(
    "algo",
    [
        f"apex {SMALL_REPLAY}",
        f"acer --replay prioritized --set replay.batch_size=20 {SMALL_REPLAY}",
        "ppo --set algo.batch_size=128",
    ],
    ids=lambda flags: flags.split()[0],
)
def test_atari_presets_run(shell, algo):
    run = shell.run(
        f"asyncrl-train --env ALE/Breakout-v5 --algo {algo} --workers 2 "
        "--envs-per-worker 2 --max-episodes 4 --out run"
    )
    assert run.err == ""
    assert "sticky actions 0.25, frame skip 4, minimal action set" in run.out
    last = shell.metrics()[-1]
    assert last["episodes"] >= 4 and last["updates"] > 0
    assert last["length_mean"] > 100  # Whole games: one life lasts about 25 steps.
