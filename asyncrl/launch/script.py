"""A run on behalf of `asyncrl.train`, in a fresh interpreter.

The master forks, which a process that has used TensorFlow cannot do, and it takes over signals.
A process of its own leaves the caller's script or notebook as it is.
"""

import codecs
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection, Pipe, wait
from pathlib import Path

from asyncrl import imports, variables
from asyncrl.config.layers import merge, read_layer
from asyncrl.config.secrets import redact
from asyncrl.envs.portable.seeding import globals_preserved
from asyncrl.errors import InputError, RunError
from asyncrl.launch.callbacks import CallbackRunner, CallbackSender
from asyncrl.launch.control import Callback
from asyncrl.launch.debug import InlineCallbacks
from asyncrl.launch.launcher import launch_run
from asyncrl.launch.request import Request
from asyncrl.launch.script_objects import register_named_in
from asyncrl.master.display import Display, Topic
from asyncrl.master.plan import Run
from asyncrl.processes.child import signal_when_closed
from asyncrl.processes.signals import Interrupted
from asyncrl.runs.directory import CONFIG

_BOOTSTRAP = (
    "import sys; sys.path[:] = sys.argv[3:]; "
    "from asyncrl.processes.main import run_module; run_module('launch.script')"
)
_secrets: dict[Path, dict[str, str]] = {}
"""The secrets of each run directory that this script has trained. Its files do not hold them."""


def train_in_subprocess(request: Request, callbacks: Mapping[Topic, Callback]) -> Run | None:
    """Run to the end, copying the output to `sys.stdout`, where a notebook can show it."""
    pickled_objects, secrets = (
        _objects_for(request),
        secrets_of(request.resume) if request.resume else {},
    )
    with ExitStack() as stack:
        channel, their_channel = map(stack.enter_context, Pipe())
        their_lifeline, _ = map(stack.enter_context, Pipe(duplex=False))
        descriptors = [their_channel.fileno(), their_lifeline.fileno()]
        master = subprocess.Popen(
            [sys.executable, "-c", _BOOTSTRAP, *map(str, descriptors + sys.path)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={**os.environ, "PYTHONIOENCODING": "utf-8"},
            pass_fds=descriptors,
            start_new_session=True,
        )
        stack.enter_context(master)
        their_channel.close()
        runner = CallbackRunner(channel, callbacks)
        # In a thread, or a slow callback would hold up every environment that prints.
        copied = threading.Event()
        threading.Thread(target=_copy_output, args=(master, copied), daemon=True).start()
        try:
            with suppress(OSError):  # If it could not even start, its output says why.
                channel.send(
                    (request, pickled_objects, secrets, frozenset(callbacks), _argv(request))
                )
            while runner.is_open:
                is_gone = master.poll() is not None
                if not runner.take_one(0.1) and is_gone:
                    break
        except BaseException:
            master.send_signal(signal.SIGINT)
            raise
        finally:
            runner.close()
            copied.wait()
        if not runner.outcomes:
            raise RunError(f"the master ended with status {master.wait()}.")
    [(outcome, secrets)] = runner.outcomes
    if isinstance(outcome, Exception):
        raise outcome
    if outcome is not None and outcome.directory is not None:
        _secrets[outcome.directory.resolve()] = secrets
    return outcome


def train_in_this_process(request: Request, callbacks: Mapping[Topic, Callback]) -> Run:
    """For `debug=True`."""
    _objects_for(request)
    listener = InlineCallbacks(callbacks)
    with (
        variables.holding(secrets_of(request.resume) if request.resume else {}),
        globals_preserved(),
    ):
        outcome = launch_run(request, Display(), listener)
        secrets = _own_secrets()
    assert outcome is not None
    if (run := outcome[0]).directory is not None:
        _secrets[run.directory.resolve()] = secrets
    listener.finish()
    return run


def _own_secrets() -> dict[str, str]:
    return {name: x for name, x in variables.held.items() if os.environ.get(name) != x}


def _argv(request: Request) -> list[str]:
    """A module that the script has imported may have read its arguments, and must do so again."""
    module = str(request.settings.get("env", {}).get("name")).partition(":")[0]
    return sys.argv if module in sys.modules else sys.argv[:1]


def secrets_of(path: Path) -> dict[str, str]:
    """The secrets of the run that this path belongs to, if this script has trained it."""
    place = path.resolve()
    return next((_secrets[x] for x in (place, *place.parents) if x in _secrets), {})


def _objects_for(request: Request) -> dict[str, bytes]:
    """The script's objects that the request names, also in its files."""
    stored = []
    for file in filter(None, (request.config, request.resume and request.resume / CONFIG)):
        with suppress(InputError, OSError):  # The master says what is wrong with it.
            stored += [read_layer(file)] if file.is_file() else []
    exact = merge(*stored, request.settings).get("env")
    return register_named_in([request.settings, stored], exact)


def _copy_output(master: "subprocess.Popen[bytes]", copied: threading.Event) -> None:
    """Until the master has ended: a daemon that an environment started may keep the pipe open."""
    assert master.stdout is not None
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    try:
        with suppress(OSError, ValueError):  # A second interrupt closes the pipe.
            while True:
                ended = master.poll() is not None
                pipe = master.stdout.fileno()
                data = os.read(pipe, 1 << 20) if wait([pipe], 0.1) else None
                if data:
                    with suppress(OSError, ValueError):
                        print(decoder.decode(data), end="", flush=True)
                if ended or data == b"":
                    return
    finally:
        copied.set()


def serve() -> int:
    """The master's side. If the script dies, the run saves and ends."""
    channel_descriptor, lifeline = map(int, sys.argv[1:3])
    for descriptor in (channel_descriptor, lifeline):
        os.set_inheritable(descriptor, False)
    signal_when_closed(lifeline, os.getpid(), signal.SIGTERM)
    channel, display = Connection(channel_descriptor), Display()
    request, pickled_objects, secrets, topics, sys.argv[:] = channel.recv()
    imports.pickled_objects.update(pickled_objects)
    variables.held.update(secrets)
    sender = CallbackSender(channel, topics, display.warn)
    outcome: Run | Exception | None
    try:
        outcome, _ = launch_run(request, display, sender) or (None, None)
    except (InputError, RunError) as error:
        outcome = (InputError if isinstance(error, InputError) else RunError)(redact(str(error)))
    except Interrupted as interrupted:
        outcome = RunError(f"the run got a signal. {interrupted}")
    sender.finish((outcome, _own_secrets()))
    return 0
