"""However a run ends, it is saved if it can be, it resumes, and the fixture finds no process."""

import json
import os
import re
import resource
import signal

import numpy as np
import psutil
import pytest

from asyncrl.runs.checkpoint import read_checkpoint
from tests.support.clusters import TRAINING, UNHURRIED
from tests.support.commands import losses
from tests.support.habit_envs import HABITS
from tests.support.in_process import TOYS

ENDLESS = f"asyncrl-train {TRAINING} --workers 2"
FAULTY = f"asyncrl-train --env {TOYS}:Faulty --workers 2 --envs-per-worker 1 --out run"


def test_ctrl_c_saves_first(shell):
    run = shell.start(ENDLESS)
    logged = run.wait_for(shell.steps_logged, "training")
    os.killpg(run.process.pid, signal.SIGINT)
    assert run.finish(130).err == ""
    assert shell.steps_saved() == shell.steps_logged() >= logged
    assert "asyncrl-train --resume run" in run.out
    assert shell.processes() == []


def test_sigterm_to_every_process_at_once_saves_first(shell):
    run = shell.start(ENDLESS)
    logged = run.wait_for(shell.steps_logged, "training")
    for process in sorted(shell.processes(), key=lambda process: process.pid != run.process.pid):
        process.terminate()
    run.finish(143)
    assert shell.steps_saved() >= logged


def test_a_run_stopped_while_starting_resumes(shell):
    run = shell.start(ENDLESS)
    run.wait_for((shell.folder / "run/config.yaml").exists, "the run directory")
    run.process.terminate()
    run.finish(143)
    shell.run("asyncrl-train --resume run --max-time 1s")
    assert 1 <= shell.metrics()[-1]["time"] < 10


def test_a_killed_run_resumes_from_its_last_checkpoint(shell):
    run = shell.start(f"{ENDLESS} --save-every 3s")
    run.wait_for(lambda: 0 < shell.steps_saved() < shell.steps_logged(), "a row after a save")
    assert "still training" in shell.run("asyncrl-train --resume run", 2).err
    run.wait_for(lambda: shell.steps_saved() < shell.steps_logged(), "a row after a save")
    run.process.kill()
    run.finish(-signal.SIGKILL)
    saved = shell.steps_saved()
    resumed = shell.run(f"asyncrl-train --resume run --steps {saved + 1000}")
    assert f"Resuming at step {saved:,}." in resumed.out
    steps = [row["step"] for row in shell.metrics()]
    assert steps == sorted(steps)
    assert saved + 1000 <= steps[-1] <= saved + 1000 + 2 * 64


def test_resuming_resets_nothing(shell):
    shell.run(
        "asyncrl-train --env CartPole --algo dqn --workers 1 --steps 20k --max-episodes 200 "
        "--set algo.epsilon_decay=1 --set algo.epsilon_end=0.1 --set algo.target_sync_steps=2500 "
        "--set replay.save=false --out run"
    )
    path = shell.folder / "run/saved_model.h5"
    before = read_checkpoint(path)
    assert "already met its limit (max_episodes)" in shell.run("asyncrl-train --resume run").out
    for change in ("--algo a3c", "--env Acrobot", "--set network.hidden=[8]"):
        assert "cannot change" in shell.run(f"asyncrl-train --resume run {change}", 2).err

    # One more episode ends within the replay's warm-up, so there is no update in between.
    resumed = shell.run(
        f"asyncrl-train --resume run --max-episodes {before.history.episodes + 1} "
        "--set algo.target_sync_steps=1M"
    )
    assert "Refilling the replay" not in resumed.out
    after = read_checkpoint(path)
    np.testing.assert_equal(after.arrays, before.arrays)
    assert all(x.any() for x in after.named("main", "second_moment").values())
    assert after.history.updates == before.history.updates
    assert after.history.steps > before.history.steps
    assert after.history.seconds > before.history.seconds
    assert len(after.history.recent_scores) == 100
    last = shell.metrics()[-1]
    assert last["epsilon"] == pytest.approx(1 - 0.9 * last["step"] / 20_000)


def test_sigkill_takes_a_hung_environment_and_its_children_along(shell):
    run = shell.start(f"{FAULTY} --set env.kwargs.fault=hang")
    run.wait_for(lambda: run.out.count("hanging") == 2, "both workers to hang")
    assert len(shell.processes()) == 7
    run.process.kill()
    run.finish(-signal.SIGKILL)


@pytest.mark.parametrize(
    ("fault", "report"),
    [
        ("exit", "crashed, and restarts in 0.5 s: its process exited with status 0"),
        ("hang", "hung, and restarts in 0.5 s: its environment has not returned for 4 s"),
    ],
)
def test_a_lost_worker_is_named_and_restarted(shell, fault, report):
    run = shell.start(
        f"{FAULTY} --steps 1G --set env.kwargs.fault={fault} --set env.kwargs.once=failed "
        "--set hang_timeout=4"
    )
    run.wait_for(lambda: "is back" in run.out, "the restart")
    rows = len(shell.metrics())
    run.wait_for(lambda: any(r["workers"] == 2 for r in shell.metrics()[rows:]), "both to work")
    run.process.terminate()
    warning, *stacks = run.finish(143).err.splitlines()
    assert report in warning and len(stacks) == (fault == "hang")
    for line in stacks:
        assert re.search(
            r'toy_envs.py", line \d+ in step', (shell.folder / line.split()[-1]).read_text()
        )


def test_a_fault_that_keeps_happening_ends_the_run_with_its_traceback(shell):
    run = shell.run(
        f"{FAULTY} --workers 1 --set env.kwargs.fault=raise --set env.kwargs.after=4", 1
    )
    warnings, error = run.err.split("error: no worker is left. ")
    assert warnings.count("Traceback") == 1 and warnings.count(", and restarts in") == 5
    assert "is given up after 5 restarts in a row" in error and "asyncrl/envs" not in error
    assert 'toy_envs.py", line' in error and error.endswith("Error: the simulator blew up\n")


def test_a_nan_now_and_then_costs_only_its_episode_and_every_copy_is_closed(shell):
    shell.run(
        f"asyncrl-train --env {HABITS}:Unreliable --set env.kwargs.fault=nan --workers 1 --out run "
        f"--set env.kwargs.at=503 --set env.wrappers=[{HABITS}:Lingering] --steps 20k"
    )
    last = shell.metrics()[-1]
    assert last["step"] >= 20_000 and last["dropped_episodes"] == 32 and last["length_mean"] == 5
    assert list(shell.folder.glob("*.open")) == []


def test_each_dead_parameter_server_is_restarted_and_refilled(shell):
    run = shell.start(f"{ENDLESS} --save-every 3s --ps-tasks 2")
    restored = 0
    for kills, name in enumerate(["asyncrl-ps0", "asyncrl-ps1"], 1):
        run.wait_for(lambda: restored < shell.steps_saved() < shell.steps_logged(), "a new save")  # noqa: B023
        saved = shell.steps_saved()
        shell.processes(name)[0].kill()
        run.wait_for(lambda: len(losses(run)) == kills, "the restore")  # noqa: B023
        restored, lost = losses(run)[-1]
        assert restored >= saved
    run.wait_for(lambda: shell.steps_logged() > restored + lost, "training to go on")
    run.process.terminate()
    assert "ps:1 crashed, and restarts in" in run.finish(143).err
    assert "Traceback" not in run.err
    assert any(lost for _, lost in losses(run))
    steps = [row["step"] for row in shell.metrics()]
    assert steps == sorted(steps)


def test_a_full_disk_leaves_the_last_good_checkpoint_whole(shell):
    run = shell.start(f"{ENDLESS} --save-every 0.5s")
    saved = run.wait_for(shell.steps_saved, "a checkpoint")
    # From now on a write fails part of the way through a checkpoint, as on a disk that fills up.
    psutil.Process(run.process.pid).rlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
    assert "The last good checkpoint is whole" in run.finish(1).err
    assert read_checkpoint(shell.folder / "run/saved_model.h5").history.steps >= saved
    assert list((shell.folder / "run").glob("*.partial")) == []


def test_two_runs_side_by_side_and_a_watcher(shell):
    both = [
        shell.start(
            f"asyncrl-train --env CartPole --workers 1 --steps 1G --save-every 1s {UNHURRIED}"
        )
        for _ in range(2)
    ]
    both[0].wait_for(lambda: all("Run directory" in run.out for run in both), "the directories")
    folders = [run.out.split("Run directory: ")[1].splitlines()[0] for run in both]
    watcher = shell.start(f"asyncrl-eval {folders[0]} --watch --trust --episodes 1 --json")
    watcher.wait_for(lambda: watcher.err.count("mean") >= 2, "two evaluations")
    both[1].wait_for(lambda: shell.steps_saved(folders[1]), "the other run's steps")
    for run in both:
        run.process.terminate()
        run.finish(143)
    result = json.loads(watcher.finish().out)
    assert folders[0] != folders[1]
    assert result["step"] == result["checkpoints"][-1]["step"] == shell.steps_saved(folders[0])


def test_a_run_that_fails_before_its_first_step_frees_its_directory(shell):
    run = shell.run(f"{FAULTY} --set env.kwargs.fault=short-step --set env.kwargs.after=1", 1)
    assert "step() should return" in run.err
    assert not (shell.folder / "run").exists()
