"""Sweeps, evaluation during training and the tutorial, through the real commands."""

import csv
import json
import re
import shlex
import signal

import numpy as np
import pytest

import asyncrl
from asyncrl.runs.checkpoint import read_checkpoint
from tests.support.boards import scalars
from tests.support.clusters import says
from tests.support.commands import ROOT
from tests.support.in_process import TOYS


def test_the_tutorial(shell):
    (shell.folder / "examples").symlink_to(ROOT / "examples")
    commands = re.findall(r"^    (\S.*)", (ROOT / "docs/tutorial.md").read_text(), re.MULTILINE)
    assert commands[0].startswith("pip install") and len(commands) <= 6
    shortened = r"--seeds 1,2,3 --steps \S+", "--seeds 1,2 --steps 2k"
    results = [shell.run(re.sub(*shortened, line)) for line in commands[1:]]
    # The shortened runs warn that they have not learned.
    assert all(x.startswith("warning: no episode has") for x in results[0].err.splitlines())
    assert [result.err for result in results[1:]] == [""] * 4
    assert re.fullmatch(r"return -\d+\n", results[-1].out)
    assert "a3c: 2 run(s)" in results[1].out and "ppo: 2 run(s)" in results[1].out
    sweep = shell.folder / "runs/acrobot"
    for path in (
        shell.folder / "acrobot.png",
        sweep / "curve.png",
        sweep / "algo=ppo,seed=2/curve.png",
    ):
        assert path.read_bytes().startswith(b"\x89PNG")
    assert (shell.folder / "acrobot.mp4").read_bytes()[4:8] == b"ftyp"
    scores = [read_checkpoint(x).history.best_score for x in sweep.glob("*/best_model.h5")]
    assert len(scores) == 4
    assert read_checkpoint(sweep / "best_model.h5").history.best_score == max(scores)


def test_an_interrupted_sweep_goes_on_where_it_stopped(shell):
    command = (
        f"asyncrl-train --env {TOYS}:Counter --workers 1 --out sweep --name mine --note 'a b' "
        "--grid steps=1,1G --max-episodes 1G --set env.kwargs.reward=2"
    )
    run = shell.start(command)
    run.wait_for(lambda: shell.steps_logged("sweep/steps=1G"), "the second run")
    assert "in use" in shell.run("asyncrl-train --resume sweep", 2).err
    run.process.send_signal(signal.SIGINT)
    assert "Resume it: asyncrl-train --resume sweep" in run.finish(130).out
    saved, done = shell.steps_saved("sweep/steps=1G"), shell.metrics("sweep/steps=1")
    assert "kwargs.reward is 2, not 3" in shell.run(command[:-1] + "3", 2).err
    assert "resumes as it is" in shell.run("asyncrl-train --resume sweep --steps 5", 2).err

    config = shell.folder / "sweep/steps=1G/config.yaml"
    config.write_text(config.read_text().replace("steps: 1000000000", f"steps: {saved + 1}"))
    again = shell.run("asyncrl-train --resume sweep")
    assert f"Resuming at step {saved:,}." in again.out and "Run 1 of 2" not in again.out
    assert shell.metrics("sweep/steps=1") == done
    with (shell.folder / "sweep/summary.csv").open() as file:
        rows = [(x["steps"], x["finished"], x["return_mean"]) for x in csv.DictReader(file)]
    assert rows == [("1", "1", "10"), ("1G", "1", "10")]
    lines = config.with_name("provenance.jsonl").read_text().splitlines()
    first, second = map(json.loads, lines)
    assert shlex.split(first["command"]) == shlex.split(command)
    assert (second["name"], second["note"], second["step"]) == ("mine", "a b", saved)
    assert first["versions"]["numpy"] == np.__version__


def test_a_failed_run_holds_up_no_other(shell):
    run = shell.run(
        f"asyncrl-train --env {TOYS}:Faulty --workers 1 --steps 1 --runs-dir my/runs "
        "--set env.kwargs.fault=nan-reward --grid env.kwargs.after=1,999",
        1,
    )
    assert "after=1 has failed" in run.err and run.err.endswith("1 run(s) have failed.\n")
    assert re.findall(r"(\d+) +(\d) of 1", run.out) == [("1", "0"), ("999", "1")]
    shell.environment["ASYNCRL_RUNS"] = "my/runs"
    assert "after=999" in shell.run("asyncrl-eval best_model.h5", 2).err


def test_evaluations_outlive_their_faults_pick_the_best_and_end_the_run(shell):
    run = shell.start(
        f"asyncrl-train --env {TOYS}:TwoFaced --set env.kwargs.fault=true --workers 1 --steps 1G "
        "--eval-every 0.5s --stop-at-return 50 --set hang_timeout=4 --out run"
    )
    says(run, "an evaluation failed: its environment has not returned for 4 s")
    assert "ZeroDivisionError: the exam blew up" in run.finish().err
    assert "Stopped by stop_at_return" in run.out
    assert "met its limit (stop_at_return)" in shell.run("asyncrl-train --resume run").out
    rows = shell.metrics()
    played = next(row for row in rows if "eval/step" in row)
    assert 100 <= played["eval/return_mean"] <= 101 and played["return_mean"] == 1
    assert played["eval/time"] > 3 and len({row["step"] for row in rows}) > 5
    best = read_checkpoint(shell.folder / "run/best_model.h5").history
    assert (best.steps, best.best_score) in [
        (x.get("eval/step"), x.get("eval/return_mean")) for x in rows
    ]
    board = scalars(shell.folder / "run")
    assert board["eval/return_mean"][0] == (
        played["eval/step"],
        pytest.approx(played["eval/return_mean"]),
    )
    assert board["speed/updates"] == [(row["step"], row["updates"]) for row in rows]


def test_callbacks_hear_everything_and_the_last_weights_are_filmed(tmp_path):
    rows, episodes, saves, out = [], [], [], tmp_path / "run"
    run = asyncrl.train(
        f"{TOYS}:TwoFaced",
        workers=1,
        steps=500,
        eval_every="1h",
        eval_video=True,
        keep_checkpoints=1,
        out=out,
        on_metrics=rows.append,
        on_episode=lambda episode: episodes.append(episode) or 1,
        on_checkpoint=saves.append,
    )
    assert rows == [json.loads(line) for line in (out / "metrics.jsonl").read_text().splitlines()]
    assert (run.stopped_by, len(episodes), rows[-1]["eval/step"]) == ("steps", 512, 512)
    last = {"step": 512, "return": 1, "length": 1, "policy": "default", "info": {}, "worker": 0}
    assert episodes[-1] == last
    assert saves[-1] == {"path": run.best_checkpoint, "step": 512, "best": True}
    assert run.eval_return_mean == rows[-1]["eval/return_mean"] >= 100
    files = sorted(str(path.relative_to(out)) for path in out.glob("*/*"))
    assert files == ["checkpoints/step-000000000512.h5", "videos/step-000000000512.mp4"]


def test_a_resume_makes_up_for_a_last_evaluation_that_a_signal_cut_short(shell):
    (shell.folder / "raised").touch()
    run = shell.start(
        f"asyncrl-train --env {TOYS}:TwoFaced --set env.kwargs.fault=true --workers 1 --steps 1 "
        "--eval-every 1h --eval-render --out run"
    )
    run.wait_for((shell.folder / "failed").exists, "the evaluation to hang")
    run.process.terminate()
    assert "Resume it" in run.finish(143).out and "There is no display, so videos" in run.out
    assert "The last evaluation scored 10" in shell.run("asyncrl-train --resume run").out
    assert shell.metrics()[-1]["eval/step"] == shell.steps_saved() == 256
    assert [path.name for path in (shell.folder / "run/videos").iterdir()] == [
        "step-000000000256.mp4"
    ]
    assert "already met its limit" in shell.run("asyncrl-train --resume run").out


def test_a_callback_stops_a_run_by_its_answer_or_by_raising(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    endless = {"env": "CartPole", "workers": 1, "steps": "1G"}
    run = asyncrl.train(**endless, no_save=True, on_episode=lambda episode: episode["return"] > 5)
    assert (run.stopped_by, run.directory, list(tmp_path.iterdir())) == ("callback", None, [])
    with pytest.raises(ZeroDivisionError):
        asyncrl.train(**endless, out="run", on_episode=lambda episode: 1 / 0)
    assert read_checkpoint(tmp_path / "run/saved_model.h5").history.steps > 0


def test_the_optuna_example(shell):
    printed = shell.run(["python", ROOT / "examples/tune.py", "1", "2e3"]).out
    [score] = re.findall(r"Best: ([\d.]+)", printed)
    assert 15 < float(score) < 35 and "'one_minus_gamma':" in printed  # It is still near random.


@pytest.mark.parametrize("flags", ["--env Pendulum --algo sac", "--env Acrobot --algo apex"])
def test_one_worker_repeats_bit_for_bit_and_the_environments_have_their_own_seed(shell, flags):
    """The first two runs' environments have the same seed."""
    seeds = "null,5,6" if "sac" in flags else "null,5"
    shell.run(
        f"asyncrl-train {flags} --repeatable --seed 5 --grid env_seed={seeds} --steps 1500 --out s "
        "--set replay.warmup=300 --set replay.ratio=4 --set replay.batch_size=32 "
        "--set network.hidden=[16] --set env.max_episode_steps=30"
    )
    first, same, *others = (
        read_checkpoint(shell.folder / f"s/env_seed={x}/saved_model.h5") for x in seeds.split(",")
    )
    assert min(first.history.updates.values()) > 50
    np.testing.assert_equal((first.arrays, first.normalizers), (same.arrays, same.normalizers))
    assert first.history.recent_scores == same.history.recent_scores
    assert all(x.history.recent_scores[0] != first.history.recent_scores[0] for x in others)
