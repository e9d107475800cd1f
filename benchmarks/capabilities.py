"""The runs of scores.py that test ordinary Keras networks and the saved replay."""

import re
import signal
import subprocess
import time

import numpy as np
from harness import ROOT, SCRIPTS, metrics, metrics_so_far, pss_bytes, train, train_command
from score_runs import outcome, scored

from asyncrl.runs.checkpoint import UNTRAINED, read_checkpoint

LAST = "saved_model.h5"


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
    flags = f"--config {ROOT / 'examples/pretrained.yaml'} --set network.kwargs.weights={file}"
    result = scored(flags, run, seed, 30, LAST)
    stored = read_checkpoint(run / LAST).named("main", UNTRAINED)
    for weight in model.weights:
        assert stored[f"torso/{weight.path}"].tobytes() == weight.numpy().tobytes(), weight.path
    return result


def batch_normalization(algo, run, seed):
    """The export fails unless it acts as the checkpoint does."""
    network = "--network tests.support.own_networks:usual"
    result = scored(f"--env CartPole --algo {algo} --steps 400k {network}", run, seed, 20, LAST)
    export = [SCRIPTS / "asyncrl-export", run / LAST, "--trust", "--episodes", "0"]
    said = subprocess.run([*export, "--out", run / "x.onnx"], check=True, capture_output=True)
    return result | {"export_error": float(re.search(rb"is within (\S+)", said.stdout)[1])}


def wait_for_step(process, run, step):
    while not any(row["step"] >= step for row in metrics_so_far(run)):
        if process.poll() is not None:
            raise subprocess.CalledProcessError(process.returncode, process.args)
        time.sleep(0.5)


def stopped_halfway(run, seed, steps=14_000):
    flags = f"--env Pendulum --algo sac --steps {steps} --seed {seed}".split()
    with subprocess.Popen(train_command(*flags, "--out", run), stdout=subprocess.DEVNULL) as first:
        wait_for_step(first, run, steps / 2)
        first.send_signal(signal.SIGINT)
    stopped_at = metrics(run)[-1]["step"]
    train("--resume", run)
    return outcome(run, 100, LAST) | {"stopped_at": stopped_at}


def cost_of_saving(run, seed, steps=220_000):
    """Without saving and with it, in an order that depends on the seed.

    With few updates the run makes more steps a second, so saving them is a larger part of it.
    """
    speed, memory, share = {}, {}, {}
    for save in ("false", "true")[:: 1 if seed % 2 else -1]:
        flags = f"--env Breakout --algo dqn --steps {steps} --set replay.save={save} --seed {seed}"
        command = train_command(*flags.split(), "--set", "replay.ratio=0.5", "--out", run / save)
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            wait_for_step(process, run / save, steps - 10_000)
            memory[save] = pss_bytes(process)
        first, *_, last = rows = [x for x in metrics(run / save)[:-1] if x["step"] > 30_000]
        speed[save] = (last["step"] - first["step"]) / (last["time"] - first["time"])
        share[save] = float(np.mean([x.get("learner_time/save", 0) for x in rows]))
    return {
        "steps_per_s": round(speed["true"]),
        "ratio": speed["true"] / speed["false"],
        "share": share["true"],
        "memory": round(memory["true"] / 1e6),
        "more_memory": round((memory["true"] - memory["false"]) / 1e6),
        "disk": round(sum(x.stat().st_size for x in run.glob("true/saved_replay/*")) / 1e6),
    }
