"""Mixed actions, ordinary Keras networks, goals and the saved replay, through the real commands.

Each result goes into capabilities.json as it comes, and one that is there is not measured again.
PointMaze needs `pip install gymnasium-robotics`.
"""

import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from harness import (
    SCRIPTS,
    evaluate,
    measure_missing,
    metrics,
    metrics_so_far,
    pss_bytes,
    train,
    train_command,
)

from asyncrl.runs.checkpoint import UNTRAINED, read_checkpoint

HERE = Path(__file__).resolve().parent
RESULTS, EXAMPLES = HERE / "capabilities.json", HERE.parent / "examples"


def scored(flags, run, seed, episodes=100):
    train(*flags.split(), "--seed", seed, "--out", run)
    return outcome(run, episodes)


def outcome(run, episodes):
    played = evaluate(run / "saved_model.h5", "--trust", "--episodes", episodes)
    last = metrics(run)[-1]
    result = {"score": round(played["mean"], 2), "steps": last["step"], "seconds": last["time"]}
    return result | ({} if played["success_rate"] is None else {"success": played["success_rate"]})


def frozen_trunk(run, seed):
    """So that nothing is downloaded, the trunk is first trained here, on labelled signs."""
    import keras
    from pretrained import Signs, trunk

    keras.utils.set_random_seed(seed)
    model, env, file = trunk(None), Signs(), run.with_name("trunk.weights.h5")
    for layer in model.layers:
        layer.momentum = 0.5
    signs = [(env.reset(seed=10**6 + i)[0], env.shape) for i in range(1600)]
    pictures, shapes = map(np.array, zip(*signs, strict=True))
    classifier = keras.Sequential([model, keras.layers.Dense(3, "softmax")])
    classifier.compile("adam", "sparse_categorical_crossentropy")
    classifier.fit(np.float32(pictures) / 127.5 - 1, shapes, batch_size=16, verbose=0)
    model.save_weights(file)
    flags = f"--config {EXAMPLES / 'pretrained.yaml'} --set network.kwargs.weights={file}"
    result = scored(flags, run, seed, episodes=30)
    stored = read_checkpoint(run / "saved_model.h5").named("main", UNTRAINED)
    same = (stored[f"torso/{x.path}"].tobytes() == x.numpy().tobytes() for x in model.weights)
    return result | {"trunk_is_unchanged": all(same)}


def batch_normalization(algo, run, seed):
    network = "--network tests.support.own_networks:usual"
    result = scored(f"--env CartPole --algo {algo} --steps 400k {network}", run, seed, episodes=20)
    export = [SCRIPTS / "asyncrl-export", run / "saved_model.h5", "--trust", "--episodes", "0"]
    said = subprocess.run([*export, "--out", run / "x.onnx"], check=True, capture_output=True)
    return result | {"export_error": float(re.search(rb"is within (\S+)", said.stdout)[1])}


def stopped_halfway(settings, run, seed, steps=14_000):
    flags = ["--env", "Pendulum", "--algo", "sac", "--steps", steps, *settings.split()]
    command = train_command(*flags, "--seed", seed, "--out", run)
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while (
            process.poll() is None and sum(x["step"] for x in metrics_so_far(run)[-1:]) < steps / 2
        ):
            time.sleep(0.1)
        process.send_signal(signal.SIGINT)
    train("--resume", run)
    return outcome(run, 100) | {"replay_size": metrics(run)[-1]["replay_size"]}


def atari_cost(run, seed, steps=220_000):
    """Without saving and with it, in an order that depends on the seed."""
    result = {}
    for save in ("false", "true")[:: 1 if seed % 2 else -1]:
        flags = f"--env Breakout --algo dqn --steps {steps} --set replay.save={save} --seed {seed}"
        command, peak = train_command(*flags.split(), "--out", run / save), 0
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            while (rows := metrics_so_far(run / save))[-1:] == [] or rows[-1][
                "step"
            ] < steps - 10_000:
                assert process.poll() is None
                time.sleep(0.5)
            peak = pss_bytes(process)
        first, *_, last = rows = [x for x in metrics(run / save)[:-1] if x["step"] > 30_000]
        result[save] = {
            "steps_per_s": round((last["step"] - first["step"]) / (last["time"] - first["time"])),
            "memory_mb": round(peak / 1e6),
            "learner_share": round(np.mean([x.get("learner_time/save", 0) for x in rows]), 4),
            "disk_mb": round(
                sum(x.stat().st_size for x in run.glob(f"{save}/saved_replay/*")) / 1e6
            ),
        }
    return result


BITS, MAZE = "--env bits:Bits --max-time 3m", "--env gymnasium_robotics:PointMaze_UMaze-v3"
CASES = {
    **{
        f"mixed/Dose/{algo}": partial(
            scored, f"--env tests.support.own_envs:Dose --algo {algo} --steps 200k"
        )
        for algo in ("a3c", "ppo", "impala")
    },
    "mixed/Shop": partial(scored, "--env suppliers:Shop --algo auto --steps 600k"),
    "networks/frozen": frozen_trunk,
    "networks/normalized/ppo": partial(batch_normalization, "ppo"),
    "networks/normalized/a3c": partial(batch_normalization, "a3c"),
    "goals/Bits": partial(scored, f"{BITS} --algo auto --steps 200k"),
    "goals/Bits/without": partial(scored, f"{BITS} --algo dqn"),
    "goals/GoalArm": partial(
        scored, "--env arm:GoalArm --algo auto --set env.max_episode_steps=50 --steps 10k"
    ),
    "goals/PointMaze": partial(scored, f"{MAZE} --algo auto --steps 30k"),
    "replay/uninterrupted": partial(scored, "--env Pendulum --algo sac --steps 14k"),
    "replay/resumed": partial(stopped_halfway, ""),
    "replay/atari": atari_cost,
}


def in_a_new_folder(case, seed):
    with tempfile.TemporaryDirectory() as folder:
        return case(Path(folder, "run"), seed)


if __name__ == "__main__":
    sys.path.append(str(EXAMPLES))
    os.environ["PYTHONPATH"] = os.pathsep.join(map(str, (EXAMPLES, HERE.parent)))
    measure_missing({k: partial(in_a_new_folder, x) for k, x in CASES.items()}, RESULTS, __doc__)
