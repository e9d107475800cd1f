"""Workers that join a live run, by hand or as the tasks of a Slurm job."""

import json
import signal

from asyncrl.distributed import tls
from tests.support.clusters import WAITING, says, trains_on
from tests.support.commands import wait_for
from tests.support.hosts import run

DIALS_OUT_ONLY = """table inet door {
    chain in { type filter hook input priority 0; iif != lo tcp flags & (syn|ack) == syn drop; }
}"""
OWN_MODULE = "from tests.support.habit_envs import Waits\n"


def test_machines_that_cannot_be_dialled_join_leave_and_follow_a_new_master(shell, lab):
    run(*lab.on("b"), "nft", "-f", "-", input=DIALS_OUT_ONLY)
    (shell.folder / "own.py").write_text(OWN_MODULE)
    (shell.folder / "elsewhere").mkdir()
    flags = "--algo dqn --workers 1 --envs-per-worker 2 --steps 1G --listen a:2222 --out run"
    master = lab.start("a", command := f"asyncrl-train --env own:Waits {flags}")
    guest = lab.start("b", "env -C elsewhere asyncrl-train --join a:2222 --workers 2")
    says(master, "on any machine: asyncrl-train --join a:2222")
    trains_on(master, shell, workers=3)
    assert (lab.listening("a"), lab.listening("b")) == ([2222], [])

    key = tls.find_key(shell.folder / "other.key")
    stranger = lab.start("c", f"asyncrl-train --join a:2222 --cluster-key {key}").finish(2)
    assert "the run at a:2222 has another cluster key" in stranger.err
    brief = lab.start("c", "asyncrl-train --join a:2222 --workers 1")
    trains_on(master, shell, workers=4)
    brief.process.kill()
    says(master, "worker:3 has left")
    trains_on(master, shell, workers=3)

    master.process.terminate()
    master.finish(143)
    master = lab.start("a", command)
    trains_on(master, shell, workers=3)
    master.process.send_signal(signal.SIGINT)
    master.finish(130)
    assert "The run has ended" in guest.finish().out
    assert shell.evaluate("run --trust --episodes 20")["mean"] == 5


def test_srun_forms_a_cluster_that_saves_on_a_signal_and_resumes_when_requeued(shell, slurm):
    train = f"asyncrl-train --env CartPole {WAITING} --steps 1G"
    (shell.folder / "job.sh").write_text(f"#!/bin/sh\nsrun {train}\nsleep 600\n")
    options = "--parsable --nodes 2 --ntasks 2 --cpus-per-task 1 --open-mode append --output log"
    job = slurm(f"sbatch {options} job.sh").finish().out.strip()

    def log():
        return (shell.folder / "log").read_text() if (shell.folder / "log").exists() else ""

    def trains_past(step):
        (folder,) = wait_for(lambda: list(shell.folder.glob("runs/*")), "the run")
        wait_for(
            lambda: any(x["step"] > step and x["workers"] == 2 for x in shell.metrics(folder)),
            "both workers to train",
        )
        return folder

    folder = trains_past(0)
    slurm(f"scancel --signal USR1 {job}").finish()
    wait_for(lambda: "Stopped by SIGUSR1" in log(), "the save")
    assert (saved := shell.steps_saved(folder)) == shell.steps_logged(folder) > 0
    slurm(f"scontrol requeue {job}").finish()
    assert trains_past(saved) == folder
    assert f"Resuming at step {saved:,}." in log() and "dropped" not in log()
    slurm(f"scancel {job}").finish()
    wait_for(lambda: "Stopped by SIGTERM" in log(), "the second save")
    assert shell.steps_saved(folder) > saved
    wait_for(lambda: not slurm("squeue -h").finish().out, "the job's end")


def test_tasks_of_an_srun_that_have_different_commands_train_alone(shell, slurm):
    train = "asyncrl-train --env CartPole --workers 1 --steps 500 --seed $SLURM_PROCID"
    slurm(f"srun --nodes 2 sh -c '{train} --out run$SLURM_PROCID'").finish()
    for rank in range(2):
        start = json.loads((shell.folder / f"run{rank}/provenance.jsonl").read_text())
        assert start["seed"] == rank and shell.steps_saved(f"run{rank}") >= 500
