"""What the benchmarks share: running the real commands, and reading what they leave."""

import json
import subprocess
import sys
from pathlib import Path

import psutil

SCRIPTS = Path(sys.executable).parent


def train_command(*arguments):
    return [str(SCRIPTS / "asyncrl-train"), *map(str, arguments)]


def train(*arguments):
    subprocess.run(train_command(*arguments), check=True, stdout=subprocess.DEVNULL)


def evaluate(checkpoint, *arguments):
    command = [str(SCRIPTS / "asyncrl-eval"), str(checkpoint), "--json", *map(str, arguments)]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)


def metrics(run):
    return [json.loads(line) for line in (Path(run) / "metrics.jsonl").read_text().splitlines()]


def family(process):
    """A command's process and all that it started."""
    master = psutil.Process(process.pid)
    return [master, *master.children(recursive=True)]


def verdict(met):
    return "met" if met else "MISSED"
