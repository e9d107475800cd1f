"""What the benchmarks share: running the real commands, and reading what they leave."""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from fnmatch import fnmatch
from pathlib import Path

import psutil

SCRIPTS = Path(sys.executable).parent
sys.path.append(str(Path(__file__).parents[1]))  # The scripts also use tests.support.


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
    return re.search(r"model name\s*: (.*)|$", Path("/proc/cpuinfo").read_text())[1]


def measure_missing(cases, results, description):
    """A script's main function. Each case takes a seed, and adds a line to the `results` file."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("patterns", nargs="*", default=["*"], help=f"of {', '.join(cases)}")
    parser.add_argument("--seeds", default="1,2,3")
    options = parser.parse_args()

    def stored():
        return json.loads(results.read_text()) if results.exists() else {}

    for seed in map(int, options.seeds.split(",")):
        for name in (x for x in cases if any(fnmatch(x, pattern) for pattern in options.patterns)):
            if (key := f"{name}/seed{seed}") not in stored():
                result = cases[name](seed) | {"processor": processor()}
                print(key, result, flush=True)
                entries = sorted((stored() | {key: result}).items())
                lines = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in entries)
                results.write_text("{\n" + ",\n".join(lines) + "\n}\n")
