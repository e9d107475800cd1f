"""A run on behalf of `asyncrl.train`, in a fresh interpreter.

The master forks, which a process that has used TensorFlow cannot do, and it takes over signals.
A process of its own leaves the caller's script or notebook as it is.
"""

import codecs
import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection, Pipe, wait

from asyncrl import imports
from asyncrl.cli.commands import run_command
from asyncrl.cli.lending import lend_named_in
from asyncrl.cli.relay import Callback, Dispatcher, Relay
from asyncrl.errors import InputError, RunError
from asyncrl.runs.directory import CONFIG
from asyncrl.training.listener import Topic
from asyncrl.training.processes import signal_when_closed
from asyncrl.training.request import Request, Run

_BOOTSTRAP = (
    "import sys; sys.path[:] = sys.argv[3:]; "
    "from asyncrl.cli.embedded import serve; serve(int(sys.argv[1]), int(sys.argv[2]))"
)


def train_in_subprocess(request: Request, callbacks: Mapping[Topic, Callback]) -> Run | None:
    """Run to the end, copying the output to `sys.stdout`, where a notebook can show it."""
    lent = _lent_for(request)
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
                channel.send((request, lent, frozenset(callbacks)))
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
    [outcome] = dispatcher.outcomes
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _lent_for(request: Request) -> dict[str, bytes]:
    """Those that it names, also in its files."""
    text = json.dumps(request.settings, ensure_ascii=False)
    for file in filter(None, (request.config, request.resume and request.resume / CONFIG)):
        with suppress(OSError, UnicodeError):
            text += "\n" + file.read_text("utf-8") if file.is_file() else ""
    return lend_named_in(text)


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
        request, lent, topics = channel.recv()
        imports.lent.update(lent)
        display = PlainLines()
        relay = Relay(channel, topics, display.warn)
        try:
            outcome, _ = launch(request, display, relay) or (None, None)
        except (InputError, RunError) as error:
            # As its public class: unpickling a subclass could import TensorFlow in the caller.
            outcome = (InputError if isinstance(error, InputError) else RunError)(str(error))
        except Interrupted as interrupted:
            outcome = RunError(f"a signal came. {interrupted}")
        relay.finish(outcome)
        return 0

    run_command("asyncrl", train)
