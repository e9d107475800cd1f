"""A user's cluster on loopback addresses: each task is a command of its own."""

import re
import signal
import socket

import pytest

from tests.support.clusters import TRAINING, Tasks, loopback_spec, says, trains_on
from tests.support.commands import losses
from tests.support.in_process import TOYS

PATIENCE = 40
"""Seconds. The same deadline covers the start-up of a worker, on a slow and busy machine too."""


def test_tasks_start_in_any_order_from_tf_config_and_all_exit_0(shell):
    tasks = Tasks(shell, loopback_spec(ps=2, learner=1, worker=2, evaluator=1))
    idle, evaluator = tasks.start_by_variable("learner:0"), tasks.start_by_variable("evaluator:0")
    worker = tasks.start_by_variable("worker:1")
    master = tasks.start_by_variable("worker:0", TRAINING.replace("1G", "5k"))
    for task in (worker, master):
        says(task, f"Waiting for ps:0 at {tasks.address('ps:0')}, for up to .*: it is not running")
    servers = [tasks.start_by_variable("ps:0")]
    says(master, "Waiting for ps:1")
    servers.append(tasks.start_by_variable("ps:1"))
    for task in (master, worker, idle, evaluator, *servers):
        assert "warning" not in task.finish(0).err
    assert "worker:1 has joined" in master.out
    assert "This run does not need learner:0" in idle.out
    assert shell.steps_saved() >= 5000
    score = shell.metrics()[-1]["eval/return_mean"]
    assert f"Step {shell.steps_saved():,} scores {score:g}." in evaluator.out
    assert (
        "already met its limit"
        in tasks.start("worker:0", "--resume run --wait-timeout 1").finish().out
    )


def test_a_master_that_meets_the_end_of_its_last_stretch_waits_for_a_new_server(shell):
    tasks = Tasks(shell, loopback_spec(ps=1, worker=2))
    server = tasks.start("ps:0")
    tasks.start("worker:0", "--env CartPole --steps 1k --out run").finish()
    master = tasks.start("worker:0", "--resume run --steps 2k")
    says(master, "it is leaving a run that ended")
    server.process.kill()
    server = tasks.start("ps:0")
    master.finish()
    server.process.kill()
    assert shell.steps_saved() >= 2000


def test_a_users_own_config_in_the_directory_is_no_run(shell):
    (shell.folder / "config.yaml").write_text("env: CartPole  # mine\n")
    run = shell.run("asyncrl-train --config config.yaml --hosts localhost:1 --out .", 2)
    assert "already holds a run's files" in run.err
    assert (shell.folder / "config.yaml").read_text() == "env: CartPole  # mine\n"


def test_the_run_outlives_a_worker_its_parameter_server_and_its_master(shell):
    tasks = Tasks(shell, loopback_spec(chief=1, ps=1, worker=3))
    flags = f"{TRAINING} --save-every 4s"
    master, server = tasks.start("chief:0", flags), tasks.start("ps:0")
    says(master, "Waiting for a worker")
    worker = tasks.start("worker:2")
    trains_on(master, shell, workers=1)

    master.wait_for(lambda: 0 < shell.steps_saved() < shell.steps_logged(), "a row after a save")
    saved = shell.steps_saved()
    server.process.kill()
    says(master, f"lost contact with ps:0 at {tasks.address('ps:0')}")
    server = tasks.start("ps:0")
    [(restored, _)] = master.wait_for(lambda: losses(master), "the restore")
    assert restored >= saved > 0
    trains_on(master, shell, workers=1)

    master.process.kill()
    says(worker, r"Waiting for the master \(chief:0 at .*it has gone silent")
    logged = shell.steps_logged()
    assert "whose seed is 0, not 1" in tasks.start("chief:0", f"{flags} --seed 1").finish(2).err
    stranger = tasks.start("chief:0", "--env CartPole --out other").finish(2)
    assert f"ps:0 at {tasks.address('ps:0')} holds another run" in stranger.err
    master = tasks.start("chief:0", flags)
    says(master, "Going on from the live parameter server")
    assert int(re.search(r"server, at step ([\d,]+)", master.out)[1].replace(",", "")) > logged
    trains_on(master, shell, workers=1)

    worker.process.kill()
    worker = tasks.start("worker:2")
    says(worker, "Training CartPole-v1 as worker:2")
    trains_on(master, shell, workers=1)

    master.process.send_signal(signal.SIGINT)
    master.finish(130)
    worker.finish(0)
    assert "The run has ended." in worker.out
    # The server waits a while for the slots that were never filled.
    for late in [tasks.start("worker:0"), tasks.start("worker:1"), server]:
        late.finish(0)
    steps = [row["step"] for row in shell.metrics()]
    assert steps == sorted(steps)
    assert not (shell.folder / "other").exists()


def test_a_parameter_server_that_stays_away_is_named_by_every_task(shell):
    tasks = Tasks(shell, loopback_spec(ps=2, worker=2))
    servers = [tasks.start("ps:0"), tasks.start("ps:1")]
    worker = tasks.start("worker:1")
    for server in servers:
        says(server, "Waiting for the master")
    master = tasks.start("worker:0", f"{TRAINING} --wait-timeout {PATIENCE} --save-every 1s")
    trains_on(master, shell, workers=2)
    saved = master.wait_for(shell.steps_saved, "a checkpoint")
    servers[1].process.kill()
    for task in (master, worker, servers[0]):
        last = task.finish(1).err.splitlines()[-1]
        assert f"gave up waiting for ps:1 at {tasks.address('ps:1')} after {PATIENCE} s" in last
    assert shell.steps_saved() >= saved


def test_without_a_master_the_tasks_give_up_and_name_it(shell):
    tasks = Tasks(shell, loopback_spec(chief=1, ps=1, worker=1))
    others = [tasks.start("ps:0"), tasks.start("worker:0")]
    says(others[1], "Waiting for the master")
    master = tasks.start("chief:0", f"{TRAINING} --save-every 1s --wait-timeout {PATIENCE}")
    trains_on(master, shell, workers=1)
    master.process.terminate()  # As a scheduler does: the run is saved, and may go on.
    assert "--resume run --cluster cluster.json --task chief:0" in master.finish(143).out
    for task in others:
        whom = f"the master (chief:0 at {tasks.address('chief:0')})"
        assert f"gave up waiting for {whom} after {PATIENCE} s" in task.finish(1).err


def test_a_nan_in_every_step_ends_every_task_with_status_1(shell):
    tasks = Tasks(shell, loopback_spec(chief=1, ps=1, worker=1))
    flags = (
        f"--env {TOYS}:Faulty --set env.kwargs.fault=nan-reward --set env.kwargs.after=1 --out run"
    )
    for task in [tasks.start("chief:0", flags), tasks.start("ps:0"), tasks.start("worker:0")]:
        last = task.finish(1).err.splitlines()[-1]
        assert "worker:0: environment tests.support.toy_envs:Faulty: a reward is NaN" in last


def test_tasks_of_another_cluster_run_or_version_are_refused(shell):
    spec = loopback_spec(ps=1, worker=6)
    tasks = Tasks(shell, spec)
    server, master = tasks.start("ps:0"), tasks.start("worker:0", TRAINING)
    other_spec = Tasks(shell, {**spec, "worker": spec["worker"][:2]}, file="other.json")
    older = (
        "import asyncrl.version as v; v.__version__ = '0.0.1'; import asyncrl.cli.train as t; "
        "t.main()"
    )
    strangers = {
        r"worker:1: ps:0 at \S+ belongs to another cluster: its spec has 6 worker": (
            other_spec.start("worker:1")
        ),
        "worker:2: this task was started with --env Acrobot, but .* CartPole-v1": (
            tasks.start("worker:2", "--env Acrobot")
        ),
        r"worker:5: ps:0 at \S+ has another cluster key.*Copy \S+/other.key from the master": (
            tasks.start("worker:5", "--cluster-key other.key")
        ),
        "worker:4: resources.worker_device is gpu:99, but": (
            tasks.start("worker:4", "--set resources.worker_device=gpu:99")
        ),
        r"worker:3: ps:0 at \S+ runs asyncrl \S+, and this task runs 0.0.1": shell.start(
            ["python", "-c", older, "--cluster", "cluster.json", "--task", "worker:3"]
        ),
    }
    for complaint, stranger in strangers.items():
        assert re.search(complaint, stranger.finish(2).err)
    assert "ps:0: cannot listen on" in tasks.start("ps:0").finish(2).err
    says(master, "warning: worker:2: this task was started with --env Acrobot")
    trains_on(master, shell, workers=1)
    server.process.kill()
    master.process.kill()


@pytest.mark.parametrize(
    ("task", "flags", "message"),
    [
        ("worker:0", "--env CartPole", "worker:0 is the master, and needs --out DIR"),
        ("worker:0", f"{TRAINING} --workers 3", "--workers is 3, but the cluster's spec has 2"),
        ("worker:0", f"{TRAINING} --algo apex", "apex in the central topology needs a learner"),
        ("worker:2", "", "worker:2 is out of range: the last one in cluster.json is worker:1"),
        ("worker:1", "--wait-timeout soon", "wait_timeout is 'soon'"),
        ("ps:0", "", "the port is taken"),
        ("ps:0", "--hosts a:1", "--hosts makes its own cluster"),
    ],
)
def test_bad_input_is_one_line(shell, task, flags, message):
    tasks = Tasks(shell, loopback_spec(ps=1, worker=2))
    with socket.create_server(("127.0.0.1", int(tasks.address("ps:0").split(":")[1]))):
        errors = tasks.start(task, flags).finish(2).err.splitlines()
    [line] = [line for line in errors if not line.startswith("warning")]
    assert message in line
    assert not (shell.folder / "run").exists()
