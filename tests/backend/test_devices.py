import json
import os
import sys

import pytest

from asyncrl.backend import devices
from asyncrl.backend.devices import CPU, ComputeDevice, find_device
from asyncrl.backend.framework import tf
from asyncrl.backend.process import hide_gpus
from asyncrl.distributed.cluster import LEARNER, Task
from asyncrl.errors import InputError
from asyncrl.networks.local import LocalNetworks
from asyncrl.tasks.main import device_of
from tests.support.in_process import Rig, settle

# TensorFlow reads what `preload_tensorflow` sets only once in a process.
IN_BOTH_PRECISIONS = """
import json
from asyncrl.backend.process import choose_onednn, preload_tensorflow
choose_onednn(True)
preload_tensorflow()
import numpy as np
from asyncrl.backend.calls import Traced
from asyncrl.backend.devices import CPU
from asyncrl.backend.framework import tf

def both(x, kernel):
    dense = tf.matmul(x[0, 0], kernel[0, 0])
    return {"convolution": tf.nn.conv2d(x, kernel, 1, "VALID"), "dense": dense}

inputs = np.full((1, 1, 1, 1), 1 + 2**-12, np.float32), np.ones((1, 1, 1, 1), np.float32)
for device in CPU, CPU.in_bfloat16():
    session = tf.compat.v1.Session(graph=tf.Graph(), config=device.config())
    results = Traced(session, both, device.device)(*inputs)
    print(json.dumps({k: x.item() for k, x in results.items()}))
"""


def test_a_learner_trains_wholly_on_the_logical_device_that_it_is_given():
    rig = Rig(
        "env=Pendulum algo=sac steps=200 replay.warmup=0 network.noisy=factorised "
        "resources.learner_device=cpu:2 resources.learner_threads=3"
    )
    device = device_of(rig.settings, LEARNER)
    assert device_of(rig.settings, Task("worker", 0)) == ("CPU", 0, 1, False)
    assert (device.config().intra_op_parallelism_threads, device.config().allow_soft_placement) == (
        3,
        0,
    )
    rig.networks = LocalNetworks(rig.algorithm.build, rig.algorithm.targets, device)
    assert rig.statistics()["q_loss"] > 0
    heavy = ("MatMul", "VarHandleOp", "If")  # The optimizer is inside the last.
    placed = {(o.type, o.device) for o in rig.networks.session.graph.get_operations()}
    assert {pair for pair in placed if pair[0] in heavy} == {(o, "/device:CPU:2") for o in heavy}


def test_workers_take_turns_on_the_gpus_and_their_memory_grows(monkeypatch):
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: ["one", "two"])
    assert [find_device("worker", "gpu", 1, turn).number for turn in range(3)] == [0, 1, 0]
    config = find_device("worker", "gpu:1", 1).config()
    assert (config.device_count["GPU"], config.gpu_options.allow_growth) == (2, True)
    with pytest.raises(InputError, match="worker_device is gpu:2, but TensorFlow sees 2 GPU"):
        find_device("worker", "gpu:2", 1)


@pytest.mark.parametrize(
    ("flags", "has_it"),
    [("avx2 avx512_bf16", True), ("amx_bf16", True), ("avx2 avx512f", False)],
)
def test_bfloat16_is_for_atari_on_a_processor_that_has_it(flags, has_it, monkeypatch, tmp_path):
    monkeypatch.setattr(devices, "_CPU_INFO", tmp_path / "cpuinfo")
    (tmp_path / "cpuinfo").write_text(f"flags : {flags}\n")
    cases = ["env=Pong", "env=Pong resources.bfloat16=false", "env=CartPole"]
    chosen = [device_of(settle(case)[0], Task("worker", 0)).bfloat16 for case in cases]
    assert chosen == [has_it, False, False]
    assert not ComputeDevice("GPU", 0, 1).in_bfloat16().bfloat16


@pytest.mark.skipif(not CPU.in_bfloat16().bfloat16, reason="this processor has no bfloat16")
def test_bfloat16_rounds_convolutions_and_leaves_dense_layers_exact(shell):
    done = shell.run([sys.executable, "-c", IN_BOTH_PRECISIONS])
    assert [json.loads(line) for line in done.out.splitlines()] == [
        {"convolution": 1.000244140625, "dense": 1.000244140625},
        {"convolution": 1.0, "dense": 1.000244140625},
    ]


def test_asyncrls_own_processes_keep_the_eager_context_off_the_gpus(monkeypatch):
    calls = []
    monkeypatch.setattr(tf.config, "set_visible_devices", lambda *given: calls.append(given))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    LocalNetworks(dict)
    assert calls == [([], "GPU")] and os.environ["CUDA_VISIBLE_DEVICES"] == "0,1"
    hide_gpus(from_everything=True)
    assert os.environ["CUDA_VISIBLE_DEVICES"] == ""
    monkeypatch.setattr("asyncrl.backend.process._is_dedicated", False)
    LocalNetworks(dict)
    assert len(calls) == 2
