"""The central topology with real servers, through the loss of each of its parts."""

import signal

from asyncrl.runs.checkpoint import read_checkpoint
from tests.support.clusters import TRAINING, UNHURRIED, Tasks, says, trains_on
from tests.support.commands import losses


def learns_on(master, shell, workers):
    trains_on(master, shell, workers)
    updates = shell.metrics()[-1]["updates"]
    master.wait_for(lambda: shell.metrics()[-1]["updates"] > updates, "more updates")


def last_replay_size(shell):
    return shell.metrics()[-1].get("replay_size", 0)


def test_a_run_outlives_an_actor_the_learner_and_the_parameter_server_and_resumes(shell):
    run = shell.start(
        "asyncrl-train --env Pendulum --algo td3 --workers 2 --ps-tasks 2 --steps 1G --out run "
        "--replay prioritized --set replay.actor_priorities=true --set algo.ladder=10 "
        f"--set replay.warmup=500 --set replay.ratio=4 --save-every 2s {UNHURRIED}"
    )
    learns_on(run, shell, workers=2)
    run.wait_for(lambda: last_replay_size(shell) > 3000, "a replay that is worth keeping")
    for name, task in (("asyncrl-w1", "worker:1"), ("asyncrl-l0", "learner:0")):
        held_at_the_kill = last_replay_size(shell)
        shell.processes(name)[0].kill()
        says(run, f"{task} is back")
        learns_on(run, shell, workers=2)
    updates = [row["updates"] for row in shell.metrics()]
    assert updates == sorted(updates) and not losses(run)
    run.wait_for(lambda: last_replay_size(shell), "the new learner's report")
    assert last_replay_size(shell) > 0.8 * held_at_the_kill
    shell.processes("asyncrl-ps1")[0].kill()
    run.wait_for(lambda: losses(run), "the restore")
    learns_on(run, shell, workers=2)
    run.process.send_signal(signal.SIGINT)
    assert "Traceback" not in run.finish(130).err

    before = read_checkpoint(shell.folder / "run/saved_model.h5")
    assert before.history.updates["actor"] > 0
    assert all(x.any() for x in before.named("critic", "second_moment").values())
    steps = before.history.steps
    run = shell.run(
        f"asyncrl-train --resume run --topology workers --workers 3 --steps {steps + 800}"
    )
    assert "Refilling the replay" in run.out and last_replay_size(shell) > 0.9 * steps + 800
    after = read_checkpoint(shell.folder / "run/saved_model.h5").history
    assert after.updates["critic"] > before.history.updates["critic"]


def test_actors_on_other_hosts_wait_for_a_learner_that_is_cut_off(shell, lab):
    spec = {"chief": ["a:2221"], "ps": ["a:2222"], "learner": ["b:2222"], "worker": ["c:2222"]}
    tasks = Tasks(shell, spec, lab)
    server, actor = tasks.start("ps:0"), tasks.start("worker:0")
    master = tasks.start("chief:0", f"{TRAINING} --algo ppo --set algo.batch_size=256")
    for task in (master, actor):
        says(task, "Waiting for learner:0 at b:2222")
    learner = tasks.start("learner:0")
    learns_on(master, shell, workers=1)
    lab.cut("b")
    says(actor, "Waiting for learner:0 at b:2222", times=2)
    lab.heal("b")
    learns_on(master, shell, workers=1)
    master.process.send_signal(signal.SIGINT)
    master.finish(130)
    for task in (server, actor, learner):
        task.finish()


def test_a_gpu_that_is_not_there_is_bad_input(shell):
    shell.environment["CUDA_VISIBLE_DEVICES"] = ""
    run = shell.run(
        "asyncrl-train --env CartPole --algo ppo --set resources.learner_device=gpu --out run", 2
    )
    [line] = run.err.splitlines()
    assert "resources.learner_device is gpu, but TensorFlow sees 0 GPU(s) here" in line
    assert not (shell.folder / "run").exists()
