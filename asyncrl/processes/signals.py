"""Signals that ask a run to stop, noted rather than raised so that they cannot tear a save."""

import os
import signal
import time
from collections.abc import Callable
from typing import Any

from asyncrl import timeouts
from asyncrl.errors import RunError
from asyncrl.processes.child import Child, end_all

_A_MOMENT = 0.4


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
        if "SLURM_JOB_ID" in os.environ:  # The usual warning before a job's time is up.
            signal.signal(signal.SIGUSR1, self._note)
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

    def call_in_child(
        self,
        function: Callable[[], Any],
        what: str,
        seconds: float,
        is_quiet: bool = False,
        meanwhile: Callable[[], None] = lambda: None,
    ) -> Any:
        """Call a function in a child, so that nothing it does can harm this process.

        If the child takes more than a moment, this process calls `meanwhile`.
        """

        def call() -> Any:
            if is_quiet:
                os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
            os.dup2(2, 1)  # Standard output may be carrying the settings of a dry run.
            return function()

        probe = Child("asyncrl-probe", call)
        try:
            if probe.poll(_A_MOMENT) is None:
                meanwhile()
            return self.result_of(probe, what, seconds)
        finally:
            end_all([probe])

    def result_of(self, child: Child, what: str, seconds: float) -> Any:
        """Wait for what a child returns. `what` it is doing goes into any error."""
        deadline = time.monotonic() + seconds
        while (outcome := child.poll(timeouts.POLL)) is None:
            self.raise_if_received()
            if time.monotonic() > deadline:
                limit = f"{seconds:g} s (the stall_timeout setting)"
                raise RunError(f"{what} took more than {limit}.\n{child.stacks().rstrip()}")
        self.raise_if_received()
        if outcome.error is not None:
            raise outcome.error
        if outcome.crash is not None:
            raise RunError(f"{what} failed:\n{outcome.crash}")
        return outcome.value
