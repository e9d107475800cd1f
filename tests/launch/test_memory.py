from types import SimpleNamespace

import pytest

from asyncrl.config import machine
from asyncrl.config.layers import merge, parse_assignment
from asyncrl.errors import InputError
from asyncrl.launch.local import Launch
from asyncrl.launch.planning import make_plan
from asyncrl.launch.preflight import Probe
from asyncrl.launch.request import Request
from asyncrl.processes.signals import StopSignals
from asyncrl.tasks import memory
from tests.support.in_process import TOYS

GB = 10**9
V2 = "0::/user/job/step\n", "1 1 0:1 / {root} rw shared:9 - cgroup2 cgroup2 rw\n"
V1 = (
    "4:memory:/docker/abc/job\n2:cpu,cpuacct:/\n0::/\n",
    "1 1 0:1 /docker/abc {root}/memory rw - cgroup cgroup rw,memory\n"
    "2 1 0:2 / {root}/cpu rw - cgroup cgroup rw,cpu,cpuacct\n",
)


@pytest.mark.parametrize(
    ("system", "files", "variables", "cores", "gigabytes"),
    [
        (V2, {"user/job/step/memory.max": "max", "user/job/cpu.max": "max 100"}, {}, 64, 500),
        (
            V2,
            {
                "user/job/step/cpu.max": "800 100",
                "user/cpu.max": "250 100",
                "user/job/memory.max": 8 * GB,
                "user/job/memory.current": 3 * GB,
                "user/job/memory.stat": f"anon {GB}\nactive_file {GB}\ninactive_file {GB}",
            },
            {},
            3,
            7,
        ),
        (
            V2,
            {"user/memory.high": 4 * GB, "user/memory.current": GB, "user/memory.stat": ""},
            {},
            64,
            3,
        ),
        (
            V1,
            {
                "cpu/cpu.cfs_quota_us": 200,
                "cpu/cpu.cfs_period_us": 100,
                "memory/job/memory.limit_in_bytes": 6 * GB,
                "memory/job/memory.usage_in_bytes": 2 * GB,
                "memory/job/memory.stat": f"inactive_file 5\ntotal_inactive_file {GB}",
            },
            {},
            2,
            5,
        ),
        (V1, {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100}, {}, 64, 500),
        (
            V2,
            {},
            {"CPUS_ON_NODE": "8", "CPUS_PER_TASK": "4", "MEM_PER_CPU": "1024"},
            4,
            8.589934592,
        ),
        (V2, {}, {"CPUS_ON_NODE": "8", "MEM_PER_NODE": "2048"}, 8, 2.147483648),
        (V2, {}, {"MEM_PER_NODE": "0"}, 64, 500),
    ],
)
def test_the_tightest_limit_holds(
    tmp_path, monkeypatch, system, files, variables, cores, gigabytes
):
    for name, content in {"cgroup": system[0], "mountinfo": system[1], **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(str(content).format(root=tmp_path))
    process = SimpleNamespace(memory_info=lambda: SimpleNamespace(rss=0))
    free = SimpleNamespace(available=500 * GB)
    monkeypatch.setattr(machine, "_PROC", tmp_path)
    monkeypatch.setattr(
        machine, "psutil", SimpleNamespace(virtual_memory=lambda: free, Process=lambda: process)
    )
    environ = {f"SLURM_{name}": value for name, value in variables.items()}
    monkeypatch.setattr(
        machine, "os", SimpleNamespace(sched_getaffinity=lambda _: range(64), environ=environ)
    )
    assert (machine.usable_cores(), machine.available_memory() / GB) == (cores, gigabytes)


@pytest.fixture
def plan(monkeypatch):
    """On a machine with 16 cores and 2 GB."""
    monkeypatch.setattr("asyncrl.config.resolve.usable_cores", lambda: 16)
    monkeypatch.setattr(memory, "available_memory", lambda: 2 * GB)
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def make(assignments):
        request = Request(settings=merge(*map(parse_assignment, assignments.split())))
        return make_plan(Launch(request), Probe(StopSignals()))

    return make


def test_the_default_number_of_workers_fits(plan):
    light, heavy = plan("env=CartPole"), plan(f"env={TOYS}:Heavy envs_per_worker=2")
    assert 4 < light.settings.workers < 16 and "memory is short" in light.notes[0]
    assert heavy.problem.footprint.each_copy == pytest.approx(200e6, rel=0.05)
    assert heavy.settings.workers == 2


@pytest.mark.parametrize(
    ("assignments", "message"),
    [
        ("env=CartPole workers=32", r"and 2.0 GB is free.*: [\d.]+ GB for processes"),
        (f"env={TOYS}:Heavy", r": 3.\d GB for environments"),
        ("env=Pong algo=dqn replay.capacity=1G", "7,120.0 GB for the replay"),
        ("env=Pong algo=apex workers=9 replay.capacity=1G", "7,120.0 GB for the replay"),
        ("env=CartPole algo=dqn workers=1 replay.capacity=9", "too small for one rollout"),
        ("env=Pong algo.rollout_length=100k", "GB for rollouts"),
    ],
)
def test_what_cannot_fit_is_refused(plan, assignments, message):
    with pytest.raises(InputError, match=message):
        plan(assignments)
