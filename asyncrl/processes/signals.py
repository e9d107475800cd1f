"""Signals that ask a run to stop, noted rather than raised so that they cannot tear a save."""

import os
import signal
import sys
import time
from collections.abc import Callable
from typing import Any

from asyncrl import timeouts
from asyncrl.errors import RunError
from asyncrl.processes.child import Child


class Interrupted(Exception):
    """A signal came, and there was nothing to save."""

    def __init__(self, number: int, message: str = "Stopped before training began.") -> None:
        super().__init__(message)
        self.number = number


class StopSignals:
    def __init__(self) -> None:
        self.received: int | None = None
        signal.signal(signal.SIGINT, self._note)
        signal.signal(signal.SIGTERM, self._note)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As it is under nohup.
            signal.signal(signal.SIGHUP, self._note)

    def _note(self, number: int, frame: Any) -> None:
        self.received = self.received or number

    @property
    def name(self) -> str | None:
        return None if self.received is None else signal.Signals(self.received).name

    def raise_if_received(self) -> None:
        if self.received is not None:
            raise Interrupted(self.received)

    def call_in_child(self, function: Callable[[], Any], what: str, seconds: float) -> Any:
        """Call a function in a child, so that nothing it does can harm this process."""

        def call() -> Any:
            # Standard output may be carrying the settings of a dry run.
            os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
            return function()

        probe = Child("asyncrl-probe", call)
        try:
            return self.result_of(probe, what, seconds)
        finally:
            probe.kill()

    def result_of(self, child: Child, what: str, seconds: float) -> Any:
        """Wait for what a child returns. `what` it is doing goes into any error."""
        deadline = time.monotonic() + seconds
        while (outcome := child.poll(timeouts.POLL)) is None:
            self.raise_if_received()
            if time.monotonic() > deadline:
                raise RunError(f"{what} took more than {seconds:g} s (the stall_timeout setting).")
        self.raise_if_received()
        if outcome.error is not None:
            raise outcome.error
        if outcome.crash is not None:
            raise RunError(f"{what} failed:\n{outcome.crash}")
        return outcome.value
