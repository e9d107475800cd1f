"""What the benchmarks share: running the real commands, and reading what they leave."""

import fcntl
import json
import platform
import re
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from asyncrl.runs.atomic import write_atomically

SCRIPTS, ROOT = Path(sys.executable).parent, Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT))  # The scripts also use tests.support.


def train_command(*arguments):
    return [str(SCRIPTS / "asyncrl-train"), *map(str, arguments)]


def train(*arguments):
    subprocess.run(train_command(*arguments), check=True, stdout=subprocess.DEVNULL)


def evaluate(checkpoint, *arguments):
    command = [str(SCRIPTS / "asyncrl-eval"), str(checkpoint), "--json", *map(str, arguments)]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)


def metrics(run):
    return [json.loads(line) for line in (Path(run) / "metrics.jsonl").read_text().splitlines()]


def metrics_so_far(run):
    """Of a run that may not have begun its log."""
    return metrics(run) if (Path(run) / "metrics.jsonl").exists() else []


def family(process):
    """A command's process and all that it started."""
    master = psutil.Process(process.pid)
    return [master, *master.children(recursive=True)]


def pss_bytes(process):
    """The memory of its whole family, with each shared page counted once."""
    return sum(member.memory_full_info().pss for member in family(process))


@contextmanager
def scratch_lab():
    """Test hosts in network namespaces, with a shell in a temporary directory."""
    from tests.support.commands import Shell
    from tests.support.hosts import open_lab, why_no_lab

    if why := why_no_lab():
        sys.exit(why)
    with tempfile.TemporaryDirectory() as folder, open_lab(Shell(Path(folder))) as lab:
        try:
            yield lab
        finally:
            for process in lab.shell.processes():
                with suppress(psutil.NoSuchProcess):
                    process.kill()


def verdict(met):
    return "met" if met else "MISSED"


def processor():
    described = Path("/proc/cpuinfo").read_text()
    name = re.search(r"model name\s*: (.*)|$", described)[1] or platform.machine()
    name = " ".join(re.sub(r"\(R\)|\(TM\)|Processor|CPU|@", "", name).split())
    return name + " with bfloat16" * ("_bf16" in described)


class Results:
    """A file with a line for each seed of each case. Several scripts may add to it at once."""

    def __init__(self, path):
        self._path = path

    def get(self, name, seed):
        return self._read().get(f"{name}/seed{seed}", {})

    def runs(self, name):
        return [x for key, x in self._read().items() if key.rpartition("/")[0] == name]

    def store(self, name, seed, result):
        result = {k: float(f"{x:.6g}") if isinstance(x, float) else x for k, x in result.items()}
        with Path(__file__).open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            entries = sorted((self._read() | {f"{name}/seed{seed}": result}).items())
            lines = ",\n".join(f" {json.dumps(key)}: {json.dumps(x)}" for key, x in entries)
            write_atomically(self._path, f"{{\n{lines}\n}}\n".encode())

    def _read(self):
        return json.loads(self._path.read_text()) if self._path.exists() else {}
