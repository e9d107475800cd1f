"""The examiner: a process that has each checkpoint it is sent played in a child of its own.

Like a keeper it never uses TensorFlow, so it can always fork. A play that crashes or hangs costs
that one result.
"""

import multiprocessing
import signal
import threading
from contextlib import suppress
from dataclasses import replace
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Literal, NamedTuple

from asyncrl.envs.policies import Policies
from asyncrl.errors import InputError
from asyncrl.evaluation import screens
from asyncrl.evaluation.options import Options
from asyncrl.evaluation.rollouts import Evaluation, play
from asyncrl.runs.checkpoint import Checkpoint
from asyncrl.training.processes import Child, Ending, end_all, pass_on_suspension
from asyncrl.training.supervision.pulse import BUILDING, STEPPING, Pulse

Purpose = Literal["score", "show"]

_TICK_SECONDS = 0.05


class Order(NamedTuple):
    purpose: Purpose
    checkpoint: Checkpoint
    options: Options
    fallback_video: Path | None = None
    """Where to film what should be shown, if there is no display."""


class Examiner:
    """The master's handle on it. Make it before TensorFlow is used."""

    def __init__(self, policies: Policies) -> None:
        self.busy: set[Purpose] = set()
        self.ending: Ending | None = None
        """The examiner's own, if it is gone."""
        self._sending = threading.Lock()
        self._channel, theirs = multiprocessing.Pipe()
        self.child = Child("asyncrl-exam", partial(_serve, policies, theirs))
        theirs.close()

    def submit(self, order: Order) -> None:
        """It never waits. There is one order for each purpose at a time."""
        self.busy.add(order.purpose)
        bare = order._replace(checkpoint=replace(order.checkpoint, policies={}))

        def send() -> None:
            with self._sending, suppress(OSError):
                self._channel.send(bare)

        threading.Thread(target=send, daemon=True).start()

    def poll(self) -> list[tuple[Purpose, Ending]]:
        """A play that went well has its `Evaluation` as its value."""
        results = []
        with suppress(EOFError, OSError):
            while self._channel.poll():
                results.append(self._channel.recv())
        self.busy -= {purpose for purpose, _ in results}
        self.ending = self.child.poll()
        return results

    def close(self) -> None:
        end_all([self.child])


def _serve(policies: Policies, channel: Connection) -> None:
    plays: dict[Purpose, tuple[Child, Pulse]] = {}

    def children() -> list[Child]:
        return [child for child, _ in plays.values()]

    pass_on_suspension(children, signal.SIGSTOP)
    try:
        while True:
            if channel.poll(_TICK_SECONDS):
                order, pulse = channel.recv(), Pulse()
                order = order._replace(checkpoint=replace(order.checkpoint, policies=policies))
                child = Child(f"asyncrl-{order.purpose}", partial(_play, order, pulse))
                plays[order.purpose] = (child, pulse)
            for purpose, (child, pulse) in list(plays.items()):
                ending, complaint = child.poll(), pulse.complaint()
                if ending is not None or complaint is not None:
                    end_all([child])
                    del plays[purpose]
                    channel.send((purpose, ending or Ending(crash=complaint)))
    finally:
        end_all(children())


def _play(order: Order, pulse: Pulse) -> Evaluation:
    settings, options = order.checkpoint.settings, order.options

    def between_episodes(line: str = "") -> None:
        pulse.enter(BUILDING, settings.stall_timeout)

    between_episodes()
    if options.render:
        screens.prepare_to_draw()
        if not screens.has_display():
            options = options.model_copy(update={"render": False, "video": order.fallback_video})
    if order.purpose == "show" and not (options.render or options.video):
        raise InputError("there is no display, and with --no-save no place for a film.")
    on_step = partial(pulse.enter, STEPPING, settings.hang_timeout)
    return play(Path(), order.checkpoint, options, between_episodes, on_step)
