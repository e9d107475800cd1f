"""Starting a remote supervisor on another host with the system's `ssh`, and talking to it."""

import fcntl
import json
import os
import re
import secrets
import select
import shlex
import subprocess
import sys
import termios
import time
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from asyncrl import timeouts
from asyncrl.errors import InputError
from asyncrl.version import __version__

MARK = "asyncrl-says "
"""Starts each line of the remote supervisor, since a login script may print anything."""
_HOST = re.compile(r"(?P<user>\w[\w.@-]*@)?(?:(?P<name>\w[\w.-]*)|\[(?P<ipv6>[\w:.%]+)\])", re.A)
_OPTIONS = (
    "BatchMode=yes",  # Many hosts cannot share one terminal for their passwords.
    "ConnectTimeout=15",
    "ServerAliveInterval=5",
    "ServerAliveCountMax=3",
    "ControlPath=none",  # A shared connection would keep the tunnels after the run.
    "RemoteCommand=none",
    "ClearAllForwardings=no",
    "ExitOnForwardFailure=no",  # One from the user's config may be in use by another login.
    "LogLevel=INFO",  # The level at which it says that one of ours has failed.
)
_IMPORT = "import sys; sys.path = list(filter(None, sys.path)); import asyncrl"
_START = (  # Up to the greeting, this has to work with every version.
    f'{_IMPORT}; import json; print("\\n{MARK}" + json.dumps(asyncrl.__version__), flush=True); '
    'from asyncrl.processes.main import run_module; run_module("launch.machines.remote_supervisor")'
)
_CLOSING_SECONDS = 4.0
_LONGEST_LINE = 1 << 20
_TUNNEL_NOISE = re.compile(r"channel \d+: open failed|connect.to \S+ port -?\d+:? failed")
_FORWARD_FAILED = re.compile(r"port forwarding failed for listen path (\S+)")


class Host(NamedTuple):
    name: str
    workers: int
    python: str | None = None

    @property
    def is_here(self) -> bool:
        return self.name == "localhost"


def parse_hosts(text: str, python: str | None) -> tuple[Host, ...]:
    hosts: dict[str, Host] = {}
    for entry in map(str.strip, text.strip().removesuffix(",").split(",")):
        where, _, count = entry.rpartition(":")
        match = _HOST.fullmatch(where)
        if match is None or not re.fullmatch(r"[1-9]\d{0,3}", count, re.A):
            raise InputError(
                f"--hosts: {entry!r} should be a host and its number of workers, as in a:8, "
                "me@b:4 or [fd00::1]:2. Put other SSH options in ~/.ssh/config."
            )
        name = (match["user"] or "") + (match["name"] or match["ipv6"])
        if name in hosts:
            raise InputError(f"--hosts names {name} twice.")
        hosts[name] = Host(name, int(count), python)
    return tuple(hosts.values())


class Disconnected(Exception):
    """It may work the next time."""


class Login:
    """One `ssh` process, with tunnels between Unix sockets."""

    def __init__(self, host: Host, inward: Iterable[Path]) -> None:
        """Each of the `inward` sockets on this machine gets a tunnel from the host."""
        self._host = host
        # sshd binds its sockets before the remote supervisor can make a directory for them.
        tunnels = {here: temporary_path() for here in inward}
        self.tunnels = {here.name: there for here, there in tunnels.items()}
        """For each socket's name, the path at which its tunnel listens on the host."""
        self._said: deque[str] = deque(maxlen=8)
        self._messages: list[Any] = []
        command = ["ssh", "-T", *(f"-o{option}" for option in _OPTIONS)]
        command += [f"-R{there}:{here}" for here, there in tunnels.items()]
        script = _script(host.python, tunnels.values())
        command += ["--", host.name, shlex.join(["sh", "-c", script])]
        pipe = subprocess.PIPE
        try:
            ssh: Any = subprocess.Popen(
                command, 0, stdin=pipe, stdout=pipe, stderr=pipe, preexec_fn=_leave_terminal
            )
            self._ssh = ssh
        except OSError as error:
            raise InputError(f"cannot run ssh: {error.strerror}.") from None
        self._partial = {self._ssh.stderr.fileno(): b"", self._ssh.stdout.fileno(): b""}

    def await_greeting(self) -> None:
        deadline = time.monotonic() + timeouts.LOGIN
        while not self._messages:
            self._read(0.5)
            if time.monotonic() > deadline:
                raise Disconnected(f"no answer within {timeouts.LOGIN:g} s")
        version = self._messages.pop(0)
        if version is None:
            tried = self._host.python or f"{sys.executable} or a python on its PATH"
            raise InputError(
                f"asyncrl is not installed for {tried}. Install it, or give --remote-python."
            )
        if version != __version__:
            raise InputError(f"it has asyncrl {version}, but this machine has {__version__}.")

    def send(self, message: Any) -> None:
        with suppress(OSError):  # Its end shows in `receive`, with the reason.
            data = json.dumps(message).encode() + b"\n"
            while data:
                data = data[self._ssh.stdin.write(data) :]

    def receive(self, timeout: float) -> tuple[list[Any], list[str]]:
        """The remote supervisor's messages, and whatever else the host has printed."""
        lines = self._read(0 if self._messages else timeout)
        messages, self._messages = self._messages, []
        return messages, lines

    def close(self) -> None:
        """The remote supervisor ends what it has started when its input closes."""
        self._ssh.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self._ssh.wait(_CLOSING_SECONDS)
        with self._ssh:
            self._ssh.kill()

    def _read(self, timeout: float) -> list[str]:
        ended = self._ssh.poll() is not None
        ready = select.select(list(self._partial), [], [], 0 if ended else timeout)[0]
        if ended and not ready and not self._messages:
            why = "\n".join(self._said).rstrip(".")
            raise Disconnected(why or f"ssh exited with status {self._ssh.returncode}")
        others = []
        for line in (line for stream in ready for line in self._lines(stream)):
            failed = _FORWARD_FAILED.search(line)
            if line.startswith(MARK):
                with suppress(ValueError):  # A lost connection may tear the last line.
                    self._messages.append(json.loads(line.removeprefix(MARK)))
                self._said.clear()
            elif failed and failed[1] in self.tunnels.values():
                raise Disconnected(
                    "its sshd refuses to forward a socket (see AllowTcpForwarding and "
                    "AllowStreamLocalForwarding)"
                )
            elif line and not _TUNNEL_NOISE.search(line):
                others.append(line)
                self._said.append(line)
        return others

    def _lines(self, stream: int) -> list[str]:
        data = os.read(stream, 1 << 16)
        lines = (self._partial.pop(stream) + data).split(b"\n")
        if data:
            self._partial[stream] = lines.pop() if len(lines[-1]) < _LONGEST_LINE else b""
        return [line.decode(errors="replace").rstrip() for line in lines]


def _leave_terminal() -> None:
    """A jump host's `ssh` does not inherit BatchMode, and its prompt would stop this process."""
    with suppress(OSError):
        fcntl.ioctl(os.open("/dev/tty", os.O_RDWR), termios.TIOCNOTTY)


def temporary_path() -> str:
    return f"/tmp/asyncrl-{secrets.token_hex(16)}"


def _script(python: str | None, leftovers: Iterable[str] = ()) -> str:
    """For `sh`, on one line: the user's login shell may be any."""
    beside_command = '"$(dirname "$(command -v asyncrl-train || echo /dev/null/x)")/python"'
    if python is None:
        candidates = f"{shlex.quote(sys.executable)} {beside_command} python3 python"
    elif python.startswith("~/"):
        candidates = f'"$HOME"/{shlex.quote(python[2:])}'
    else:
        candidates = shlex.quote(python)
    return (
        f"trap {shlex.quote(shlex.join(['rm', '-f', *leftovers]))} EXIT; "
        f"cd {shlex.quote(os.getcwd())} 2>/dev/null; "  # noqa: PTH109
        f"for p in {candidates}; do "
        f'"$p" -c {shlex.quote(_IMPORT)} 2>/dev/null || continue; '
        f'"$p" -c {shlex.quote(_START)}; exit; '
        f"done; echo; echo {MARK}null"
    )
