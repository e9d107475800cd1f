import os
import re
import shutil
import signal
from contextlib import suppress

import pytest

import asyncrl
from asyncrl.runs.checkpoint import read_checkpoint
from asyncrl.runs.metrics import last_values
from tests.support.commands import ROOT, wait_for
from tests.support.habit_envs import SharesItsCoin
from tests.support.in_process import TOYS, Rig
from tests.support.toy_envs import Counter


def test_training_from_a_process_that_has_used_tensorflow(tmp_path, capsys):
    Rig("env=CartPole steps=100").train()
    run = asyncrl.train(
        env=f"{TOYS}:Counter",
        workers=1,
        envs_per_worker=2,
        steps=3e2,
        out=tmp_path / "my run",
        set={"algo.rollout_length": 15, "env.kwargs.reward": 2},
    )
    assert (run.steps, run.episodes, run.return_mean, run.stopped_by) == (300, 60, 10, "steps")
    assert run.checkpoint == tmp_path / "my run/saved_model.h5"
    assert asyncrl.evaluate(run.best_checkpoint, episodes=1, trust=True).step == 300
    assert "Run directory" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"env": "CartPol"}, asyncrl.InputError, "Did you mean 'CartPole'"),
        ({"env": "CartPole", "set": ["algo.gama=1"]}, asyncrl.InputError, "'algo.gamma'"),
        (
            {"env": f"{TOYS}:Counter", "set": {"env.kwargs.reward": [0] * 11_000}},
            asyncrl.InputError,
            "config.yaml is larger.*largest setting is env.kwargs.reward",
        ),
        ({"env": Counter()}, asyncrl.InputError, "pass a function that makes one"),
        ({"env": f"{TOYS}:unbuildable"}, asyncrl.RunError, "no licence server"),
    ],
)
def test_errors_arrive_as_exceptions(keywords, error, message):
    with pytest.raises(error, match=message):
        asyncrl.train(**keywords)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_the_run_saves_and_ends_with_its_script(shell, number):
    code = "import asyncrl; asyncrl.train('CartPole', workers=1, steps='1G', out='run')"
    script = shell.start(["python", "-c", code])
    logged = script.wait_for(shell.steps_logged, "training")
    script.process.send_signal(number)
    script.finish(-number)
    wait_for(lambda: not shell.processes(), "the run to end")
    assert shell.steps_saved() >= logged


def test_the_quickstart_example(shell):
    result = shell.run(["python", ROOT / "examples/quickstart.py", "60k"])
    mean, one = re.findall(r"(?:Ten episodes|by hand): (\d+)", result.out)
    assert int(mean) > 60 and int(one) > 10  # Random play: 22.
    assert result.err == ""


def test_commands_reach_a_restarted_worker_and_an_error_carries_its_cause(tmp_path):
    class Curriculum(SharesItsCoin):
        def crash(self):
            with suppress(FileExistsError):
                (tmp_path / "crashed").touch(exist_ok=False)
                os.kill(os.getppid(), signal.SIGKILL)

        def look_up(self, key):
            return {}[key]

    seen = []

    def steer(episode, control):
        seen.append(episode["info"]["pay"])
        if len(seen) == 1:
            control.call_envs("set_pay", 7)
            control.set({"optimizer.learning_rate": 0.125, "optimizer.schedule": "constant"})
            control.call_envs("crash")

    def end_once_obeyed(row, control):
        # A row's learning rate is a mean, so the first after the command may hold the old one too.
        if seen[-1:] == [7] and row["learning_rate"] == 0.125:
            control.save(tmp_path / "kept.h5")
            control.call_envs("look_up", "price")

    with pytest.raises(
        asyncrl.RunError, match=r"(?s)test_python.py.* in look_up.*KeyError: 'price'"
    ):
        callbacks = {"on_episode": steer, "on_metrics": end_once_obeyed}
        asyncrl.train(Curriculum, workers=1, algo="impala", out=tmp_path / "run", **callbacks)
    assert (tmp_path / "crashed").exists() and read_checkpoint(
        tmp_path / "kept.h5"
    ).settings.env.isolate
    assert last_values(tmp_path / "run/metrics.jsonl")["learning_rate"] == 0.125


def test_the_bakery_example(shell):
    result = shell.run(["python", ROOT / "examples/bakery.py", "300k"])
    rule, agent = map(float, re.findall(r"(?:rule|agent) earns (-?\d+)", result.out))
    assert "Level 2" in result.out and agent > 0.8 * rule > 0
    assert (shell.folder / "bakery.png").read_bytes().startswith(b"\x89PNG")


def test_the_treasure_example(shell):
    for name in ("treasure.py", "treasure.yaml"):
        shutil.copy(ROOT / "examples" / name, shell.folder)
    assert "--render --trust" in shell.run("asyncrl-train --config treasure.yaml --steps 3k").out
    assert shell.evaluate("best_model.h5 --trust --render --episodes 1")["video"].endswith(".mp4")


def test_a_wheel_works_outside_the_checkout(shell):
    source = shell.folder / "source"
    shutil.copytree(ROOT / "asyncrl", source / "asyncrl")
    for name in ("setup.py", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    shell.run("python -m pip install --no-index --no-deps --no-build-isolation -t site ./source")
    shutil.rmtree(source)
    site = shell.folder / "site"
    modules = {path.relative_to(site) for path in site.glob("asyncrl/**/*.py")}
    assert modules == {path.relative_to(ROOT) for path in ROOT.glob("asyncrl/**/*.py")}
    shell.environment["PYTHONPATH"] = str(site)
    assert str(site) in shell.run(["python", "-c", "import asyncrl; print(asyncrl.__file__)"]).out
    shell.run("site/bin/asyncrl-train --env Pendulum --workers 1 --steps 1k --out run")
    assert shell.steps_saved() >= 1000
