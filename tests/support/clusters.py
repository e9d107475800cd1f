"""A user's cluster: its spec in a file, and a command for each task."""

import json
import re
import shlex

from asyncrl.distributed.addresses import bind

WAITING = "--set env.wrappers=[tests.support.toy_envs:Unhurried] --envs-per-worker 4"
UNHURRIED = f"{WAITING} --set env.isolate=false"
"""A process for each copy would cost each test several seconds."""
TRAINING = f"--env CartPole {UNHURRIED} --steps 1G --out run"


def loopback_spec(host="127.0.0.1", **counts):
    holders = {job: [bind("", 0) for _ in range(count)] for job, count in counts.items()}
    spec = {job: [f"{host}:{s.getsockname()[1]}" for s in held] for job, held in holders.items()}
    for holder in (holder for held in holders.values() for holder in held):
        holder.close()
    return spec


class Tasks:
    def __init__(self, shell, spec, lab=None, file="cluster.json"):
        self._shell, self._lab, self._file = shell, lab, file
        self.spec = spec
        (shell.folder / file).write_text(json.dumps(spec))

    def address(self, task):
        job, number = task.split(":")
        return self.spec[job][int(number)]

    def start(self, task, flags="", on=None):
        """In a lab, on the host that its address names, unless another is given."""
        command = f"asyncrl-train --cluster {self._file} --task {task} {flags}"
        if self._lab is None:
            return self._shell.start(command)
        return self._lab.start(on or self.address(task).partition(":")[0], command)

    def start_by_variable(self, task, flags=""):
        job, number = task.split(":")
        config = {"cluster": self.spec, "task": {"type": job, "index": int(number)}}
        variable = shlex.quote(f"TF_CONFIG={json.dumps(config)}")
        return self._shell.start(f"env {variable} asyncrl-train {flags}")


def says(task, text, times=1):
    task.wait_for(lambda: len(re.findall(text, task.out + task.err)) >= times, repr(text))


def trains_on(master, shell, workers):
    """Wait for a new row of metrics with that many workers and more steps."""
    steps = shell.steps_logged()
    master.wait_for(
        lambda: any(r["step"] > steps and r["workers"] == workers for r in shell.metrics()),
        f"{workers} worker(s) to train",
    )
