"""Running the real commands in a scratch directory, and finding whatever they leave behind."""

import json
import os
import re
import shlex
import subprocess
import sys
import time
import uuid
from contextlib import suppress
from pathlib import Path

import h5py
import psutil
import pytest

ROOT = Path(__file__).parents[2]
SCRIPTS = Path(sys.executable).parent
DEADLINE = 240


def wait_for(condition, what, seconds=DEADLINE):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.05)
    return result


def losses(run):
    """For each restore that a master has reported, the checkpoint's step and the steps lost."""
    found = re.findall(r"checkpoint of step ([\d,]+): ([\d,]+) steps were lost", run.err)
    return [tuple(int(number.replace(",", "")) for number in pair) for pair in found]


class Started:
    """A process whose output goes to files, so that it can be read while the process runs."""

    def __init__(self, command, folder, environment, **options):
        self._logs = [folder / f".{uuid.uuid4().hex}.{name}" for name in ("out", "err")]
        with self._logs[0].open("w") as out, self._logs[1].open("w") as err:
            self.process = subprocess.Popen(
                command,
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=True,
                **options,
            )

    out = property(lambda self: self._logs[0].read_text())
    err = property(lambda self: self._logs[1].read_text())

    def wait_for(self, condition, what):
        def met():
            running = self.process.poll() is None
            result = condition()
            assert result or running, f"ended before {what}:\n{self.out}\n{self.err}"
            return result

        return wait_for(met, what)

    def finish(self, status=0):
        assert self.process.wait(DEADLINE) == status, f"{self.out}\n{self.err}"
        return self


class Shell:
    def __init__(self, folder):
        self.folder = folder
        self._mark = uuid.uuid4().hex
        self.environment = {
            **{k: v for k, v in os.environ.items() if not k.startswith(("TF_", "GRPC_", "SDL_"))},
            "PATH": f"{SCRIPTS}{os.pathsep}{os.environ['PATH']}",
            "PYTHONPATH": str(ROOT),
            "ASYNCRL_TEST_MARK": self._mark,
            "XDG_CONFIG_HOME": str(folder / ".config"),
            "DISPLAY": "",
            "WAYLAND_DISPLAY": "",
        }

    def start(self, command, **options):
        words = shlex.split(command) if isinstance(command, str) else command
        return Started(words, self.folder, self.environment, **options)

    def run(self, command, status=0):
        return self.start(command).finish(status)

    def evaluate(self, arguments):
        return json.loads(self.run(f"asyncrl-eval {arguments} --json").out)

    def metrics(self, run="run"):
        path = self.folder / run / "metrics.jsonl"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [json.loads(line, parse_constant=pytest.fail) for line in lines]

    def steps_logged(self, run="run"):
        return max((row["step"] for row in self.metrics(run)), default=0)

    def steps_saved(self, run="run"):
        path = self.folder / run / "saved_model.h5"
        if not path.exists():
            return 0
        with h5py.File(path) as file:
            return int(file.attrs["step"])

    def processes(self, name=""):
        """Every live process that descends from this shell, orphans included."""
        return [
            process
            for process in psutil.process_iter(["environ", "name"])
            if (process.info["environ"] or {}).get("ASYNCRL_TEST_MARK") == self._mark
            and process.info["name"].startswith(name)
        ]


@pytest.fixture
def shell(tmp_path):
    """Fails any test that leaves a process."""
    shell = Shell(tmp_path)
    try:
        yield shell
        wait_for(lambda: not shell.processes(), "every process to end", seconds=10)
    finally:
        for process in shell.processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()
