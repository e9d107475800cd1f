"""The user's own parts, through the real commands and real servers."""

import shutil

import numpy as np

from asyncrl.runs.checkpoint import read_checkpoint
from tests.support.commands import ROOT
from tests.support.foreign import PYTHON, build_player, free_ports, needs_foreign


def test_an_algorithm_and_an_optimizer_from_outside_learn(shell):
    for name in ("awr.py", "awr.yaml", "own_parts.py"):
        shutil.copy(ROOT / "examples" / name, shell.folder)
    run = shell.run(
        "asyncrl-train --config awr.yaml --set optimizer=own_parts:lion --ps-tasks 2 --workers 2 "
        "--set optimizer.learning_rate=2e-4 --stop-at-return 70 --out run"
    )
    assert run.err == ""
    assert (
        shell.evaluate("run/best_model.h5 --trust --episodes 30")["mean"] >= 45
    )  # Random play: 22.


@needs_foreign
def test_a_unity_scene_is_learned_on_a_port_for_each_worker(shell):
    port, player = free_ports(21_300), build_player(shell.folder)
    run = shell.run(
        [
            *("asyncrl-train", "--env", f"unity:{player.name}", "--env-python", PYTHON),
            *f"--set env.kwargs.base_port={port} --workers 2 --network mlp --out run".split(),
            *["--stop-at-return", "3.6", "--set", "optimizer.learning_rate=3e-3"],
        ]
    )
    assert run.err == ""
    assert {x.name for x in shell.folder.glob("port-*")} == {f"port-{port}", f"port-{port + 1}"}
    refusal = shell.run("asyncrl-eval run", 2).err
    assert player.name in refusal and str(PYTHON) in refusal
    assert shell.evaluate("run --trust")["mean"] >= 3  # Random legal play: 2.


SCRIPT = """
import keras
import asyncrl
from tests.support.own_envs import Relay

class Double(keras.layers.Layer):
    def call(self, x):
        return 2 * x

def build(observation):
    return Double()(keras.layers.Dense(3)(observation))

settings = {"env.policies": "each", "env.normalize_observations": True, "algo.rollout_length": 4}
both = {"env": lambda: Relay(), "network": build, "workers": 2, "set": settings}
run = asyncrl.train(**both, algo="impala", steps=600, out="run")
assert run.policy_return_means == {"early_0": 1, "early_1": 30, "late_0": 200}
assert asyncrl.evaluate(run.checkpoint, episodes=1).returns == [77]
settings["optimizer.learning_rate"] = 0
asyncrl.train(**both, algo="a3c", steps=1, init_from=run.checkpoint, out="warm")
"""


def test_a_script_passes_its_own_objects_and_starts_warm(shell):
    assert "__main__:build" in shell.run(["python", "-c", SCRIPT]).out
    first, warm = (read_checkpoint(shell.folder / x / "saved_model.h5") for x in ("run", "warm"))
    np.testing.assert_equal(*(x.named("late_0/main", "weights") for x in (first, warm)))
    seen = first.normalizers["late_0/observation0"][0, 0]
    assert abs(3 * seen - first.history.steps) <= 36  # A rollout may be on its way.

    assert "Move it into a module" in shell.run("asyncrl-eval run --trust", 2).err
    (shell.folder / "moved.py").write_text(SCRIPT.partition("settings =")[0])
    result = shell.evaluate("run --env moved:Relay --network moved:build --episodes 1")
    assert result["policy_returns"]["late_0"] == [200]
