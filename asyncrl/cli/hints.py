"""Commands for the user to run next, spelt so that they work where this one did."""

import os
import shlex
import shutil
import sys
from pathlib import Path

from asyncrl.training.request import Request

PLACEMENT_FLAGS = ("cluster", "task", "cluster_key", "hosts", "ps_tasks", "remote_python")


def how_to_run(command: str, path: Path) -> str:
    return f"{_sibling(command)} {_quoted(path)}"


def how_to_resume(request: Request, folder: Path) -> str:
    words = [_sibling("train"), "--resume", _quoted(folder)]
    for name in PLACEMENT_FLAGS:
        if (value := getattr(request, name)) is not None:
            words += [f"--{name.replace('_', '-')}", shlex.quote(str(value))]
    return " ".join(words + ["--allow-open-ports"] * request.allow_open_ports)


def _sibling(name: str) -> str:
    called_as = Path(os.environ.get("ASYNCRL_CALLED_AS", sys.argv[0]))
    sibling = called_as.with_name(f"asyncrl-{name}")
    on_path = shutil.which(sibling.name)
    if not sibling.exists() or (on_path and sibling.samefile(on_path)):
        return sibling.name
    return _quoted(sibling) if sibling.parent != Path() else f"./{sibling}"


def _quoted(path: Path) -> str:
    return shlex.quote(f"./{path}" if str(path).startswith("-") else str(path))
