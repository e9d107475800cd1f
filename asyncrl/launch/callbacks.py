"""Callbacks across the pipe between a script and its run: each side's half."""

import queue
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from asyncrl.master.display import Listener, Topic

Callback = Callable[[dict[str, Any]], Any]

_MOST_WAITING = 5000
"""Messages, of which there are up to ten a second."""


class CallbackSender(Listener):
    """In the master. A thread does the sending, so a slow callback holds up no training."""

    def __init__(
        self, channel: Connection, topics: frozenset[Topic], warn: Callable[[str], None]
    ) -> None:
        self.topics = topics
        self._channel = channel
        self._warn = warn
        self._has_dropped = self._stop = False
        self._waiting: queue.Queue[tuple[str, Any]] = queue.Queue(_MOST_WAITING)
        self._sender: threading.Thread | None = None

    def tell(self, topic: Topic, items: list[dict[str, Any]]) -> None:
        if topic not in self.topics or not items:
            return
        try:
            self._start().put_nowait((topic, items))
        except queue.Full:
            if not self._has_dropped:
                self._warn("the callbacks are far slower than the run, and will miss some calls.")
            self._has_dropped = True

    def wants_stop(self) -> bool:
        with suppress(EOFError, OSError):
            self._stop = self._stop or (self._channel.poll() and self._channel.recv())
        return self._stop

    def finish(self, outcome: Any) -> None:
        """Send it after all else. This waits for as long as the script is there to take it."""
        self._start().put(("outcome", outcome))
        self._waiting.join()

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
            self._waiting.task_done()


class CallbackRunner:
    """In the script."""

    def __init__(self, channel: Connection, callbacks: Mapping[Topic, Callback]) -> None:
        self.outcomes: list[Any] = []
        """The run's, once it has come."""
        self.is_open = True
        self._channel = channel
        self._callbacks = callbacks
        self._has_asked_to_stop = False

    def take_one(self) -> None:
        try:
            topic, content = self._channel.recv()
        except (EOFError, OSError):
            self.is_open = False
            return
        if topic == "outcome":
            self.outcomes.append(content)
            return
        for item in content:
            answer = self._callbacks[topic](item)
            # Not any true value: a lambda may pass on what `file.write` returns.
            if (answer is True or answer is np.True_) and not self._has_asked_to_stop:
                self._has_asked_to_stop = True
                with suppress(OSError):
                    self._channel.send(True)
