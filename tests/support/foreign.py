"""An interpreter without TensorFlow, which .ci/run sets up, and a Unity build for it."""

import shlex
import socket
from contextlib import suppress

import pytest

from tests.support.commands import ROOT

PYTHON = ROOT / ".venv/foreign/bin/python"
PLAYER = ROOT / "tests/support/stand_in_player.py"
needs_foreign = pytest.mark.skipif(not PYTHON.exists(), reason=".ci/run makes .venv/foreign")


def build_player(folder):
    path = folder / "my game.x86_64"
    # Otherwise the stand-in's gRPC logs a line whenever the trainer closes its port first.
    command = ["env", "GRPC_VERBOSITY=ERROR", str(PYTHON), str(PLAYER)]
    path.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    path.chmod(0o755)
    return path


def free_ports(first):
    """The first of two in a row. Each test has a `first` of its own, below the kernel's range."""
    for port in range(first, first + 100):
        with suppress(OSError), socket.socket() as one, socket.socket() as two:
            one.bind(("127.0.0.1", port))
            two.bind(("127.0.0.1", port + 1))
            return port
    raise OSError("no port is free")
