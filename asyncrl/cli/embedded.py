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
from asyncrl.cli.commands import run_command
from asyncrl.cli.lending import lend_named_in
from asyncrl.cli.relay import Callback, Dispatcher, Relay
from asyncrl.config.files import read_config
from asyncrl.config.layers import merge, to_layer
from asyncrl.config.secrets import redact
from asyncrl.errors import InputError, RunError
from asyncrl.runs.directory import CONFIG
from asyncrl.training.listener import Topic
from asyncrl.training.processes import signal_when_closed
from asyncrl.training.request import Request, Run

_BOOTSTRAP = (
    "import sys; sys.path[:] = sys.argv[3:]; "
    "from asyncrl.cli.embedded import serve; serve(int(sys.argv[1]), int(sys.argv[2]))"
)
_secrets: dict[Path, dict[str, str]] = {}
"""By run directory. A run's files do not hold them, but the script that gave them may use them."""


def train_in_subprocess(request: Request, callbacks: Mapping[Topic, Callback]) -> Run | None:
    """Run to the end, copying the output to `sys.stdout`, where a notebook can show it."""
    lent, secrets = _lent_for(request), secrets_of(request.resume) if request.resume else {}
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
        dispatcher = Dispatcher(channel, callbacks)
        # In a thread, or a slow callback would hold up every environment that prints.
        copied = threading.Event()
        threading.Thread(target=_copy_output, args=(master, copied), daemon=True).start()
        try:
            with suppress(OSError):  # If it could not even start, its output says why.
                channel.send((request, lent, secrets, frozenset(callbacks)))
            while dispatcher.is_open and (master.poll() is None or channel.poll()):
                if channel.poll(0.1):
                    dispatcher.take_one()
        except BaseException:
            master.send_signal(signal.SIGINT)
            raise
        finally:
            channel.close()
            copied.wait()
        if not dispatcher.outcomes:
            raise RunError(f"the master ended with status {master.wait()}.")
    [(outcome, secrets)] = dispatcher.outcomes
    if isinstance(outcome, Exception):
        raise outcome
    if outcome is not None and outcome.directory is not None:
        _secrets[outcome.directory.resolve()] = secrets
    return outcome


def secrets_of(path: Path) -> dict[str, str]:
    """Those of the run that this path belongs to, if this script has trained it."""
    place = path.resolve()
    return next((_secrets[x] for x in (place, *place.parents) if x in _secrets), {})


def _lent_for(request: Request) -> dict[str, bytes]:
    """Those that it names, also in its files."""
    stored = []
    for file in filter(None, (request.config, request.resume and request.resume / CONFIG)):
        with suppress(InputError, OSError):  # The master says what is wrong with it.
            stored += [to_layer(read_config(file))] if file.is_file() else []
    exact = merge(*stored, request.settings).get("env")
    return lend_named_in([request.settings, stored], exact)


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


def serve(channel_descriptor: int, lifeline: int) -> None:
    """The other side. If the caller dies, the run saves and ends."""
    for descriptor in (channel_descriptor, lifeline):
        os.set_inheritable(descriptor, False)
    signal_when_closed(lifeline, os.getpid(), signal.SIGTERM)
    channel = Connection(channel_descriptor)

    def train() -> int:
        from asyncrl.cli.progress import PlainLines
        from asyncrl.training.launch import launch
        from asyncrl.training.signals import Interrupted

        outcome: Run | Exception | None
        request, lent, secrets, topics = channel.recv()
        imports.lent.update(lent)
        variables.held.update(secrets)
        display = PlainLines()
        relay = Relay(channel, topics, display.warn)
        try:
            outcome, _ = launch(request, display, relay) or (None, None)
        except (InputError, RunError) as error:
            # As its public class: unpickling a subclass could import TensorFlow in the caller.
            kind = InputError if isinstance(error, InputError) else RunError
            outcome = kind(redact(str(error)))
        except Interrupted as interrupted:
            outcome = RunError(f"a signal came. {interrupted}")
        relay.finish((outcome, {k: x for k, x in variables.held.items() if os.environ.get(k) != x}))
        return 0

    run_command("asyncrl", train)
