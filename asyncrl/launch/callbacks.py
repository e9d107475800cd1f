"""Callbacks across the pipe between a script and its run: each side's half."""

import queue
import threading
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from asyncrl.config.settings import Settings
from asyncrl.distributed.messages import Command
from asyncrl.errors import RunError
from asyncrl.launch.control import Callback, Callbacks, Control
from asyncrl.master.display import Listener, Topic
from asyncrl.runs.checkpoint import Checkpoint

_MOST_WAITING = 5000
"""Messages, of which there are up to ten a second."""
_SAVE, _DONE = "save", "done"
"""What the script sends besides commands."""


class CallbackSender(Listener):
    """In the master. A thread does the sending, so a slow callback holds up no training."""

    def __init__(
        self, channel: Connection, topics: frozenset[Topic], warn: Callable[[str], None]
    ) -> None:
        self.topics = topics
        self._channel = channel
        self._warn = warn
        self._has_dropped = self._is_done = False
        self._checkpoint: Callable[[], Checkpoint | None] = lambda: None
        self._waiting: queue.Queue[tuple[str, Any]] = queue.Queue(_MOST_WAITING)
        self._sender: threading.Thread | None = None

    def begin(self, settings: Settings) -> None:
        with suppress(OSError):
            self._channel.send(("settings", settings))

    def tell(self, topic: Topic, items: list[dict[str, Any]]) -> None:
        if topic not in self.topics or not items:
            return
        try:
            self._start().put_nowait((topic, items))
        except queue.Full:
            if not self._has_dropped:
                self._warn("the callbacks are far slower than the run, and will miss some calls.")
            self._has_dropped = True

    def take_commands(self, checkpoint: Callable[[], Checkpoint]) -> list[Command]:
        self._checkpoint, commands = checkpoint, list[Command]()
        with suppress(EOFError, OSError):
            while len(commands) < _MOST_WAITING and self._channel.poll():
                if isinstance(message := self._receive(), Command):
                    commands.append(message)
        return commands

    def finish(self, outcome: Any) -> None:
        """Send it after all else. Until the script is done, its callbacks may still save."""
        threading.Thread(target=self._start().put, args=[("outcome", outcome)], daemon=True).start()
        with suppress(EOFError, OSError):
            while not self._is_done:
                self._receive()

    def _receive(self) -> Any:
        message = self._channel.recv()
        self._is_done |= message == _DONE
        if message == _SAVE:
            self._start().put((_SAVE, self._checkpoint()))
        return message

    def _start(self) -> "queue.Queue[tuple[str, Any]]":
        """Not sooner, since the master forks."""
        if self._sender is None:
            self._sender = threading.Thread(target=self._keep_sending, daemon=True)
            self._sender.start()
        return self._waiting

    def _keep_sending(self) -> None:
        while True:
            with suppress(OSError):
                self._channel.send(self._waiting.get())


class CallbackRunner:
    """In the script."""

    def __init__(self, channel: Connection, callbacks: Mapping[Topic, Callback]) -> None:
        self.outcomes: list[Any] = []
        """The run's, once it has come."""
        self.is_open = True
        self._channel = channel
        self._functions = callbacks
        self._unread: deque[tuple[Any, Any]] = deque()

    def take_one(self, timeout: float) -> bool:
        """Returns whether there was a message."""
        if not (self._unread or self._channel.poll(timeout)):
            return False
        topic, content = self._unread.popleft() if self._unread else self._receive()
        if topic == "settings":
            self._callbacks = Callbacks(self._functions, Control(content, self._send, self._fetch))
        elif topic in ("outcome", None):
            self.outcomes += [content] if topic else []
            self.is_open = False
        else:
            self._callbacks.call(topic, content)
        return True

    def close(self) -> None:
        """A process that a callback has forked may hold the pipe open, so this says so too."""
        self._send(_DONE)
        self._channel.close()

    def _receive(self) -> tuple[Any, Any]:
        try:
            return self._channel.recv()
        except (EOFError, OSError):
            return None, None

    def _send(self, message: Any) -> None:
        with suppress(OSError):
            self._channel.send(message)

    def _fetch(self) -> Checkpoint:
        self._send(_SAVE)
        while (message := self._receive())[0] not in (_SAVE, None):
            self._unread.append(message)
        if message[1] is None:
            raise RunError("the run has ended, so there is nothing to save.")
        return message[1]
