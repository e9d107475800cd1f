"""Trying the environment before a run, in children, so that nothing it does can harm the master."""

import os
import time
from contextlib import suppress
from functools import partial

from asyncrl.config.settings import Settings
from asyncrl.envs.factory import Context
from asyncrl.envs.portable.sources import EDITOR
from asyncrl.envs.problem import Problem, measure_env
from asyncrl.envs.random_play import RandomPlay, play_randomly
from asyncrl.errors import InputError, RunError
from asyncrl.training.signals import StopSignals

_QUICK_BUILD_SECONDS = 5.0


class Probe:
    """It remembers what it has found, because building an environment may take long."""

    def __init__(self, signals: StopSignals) -> None:
        self._signals = signals
        self._problems: dict[str, Problem] = {}
        self._build_seconds = 0.0
        self._played: RandomPlay | None = None
        self._has_played = False

    def inspect(self, settings: Settings) -> Problem:
        key = settings.env.model_dump_json()
        if key not in self._problems:
            inspect = partial(measure_env, settings.env, Context(0, settings.workers))
            what, began = f"building {settings.env.name}", time.monotonic()
            self._problems[key] = self._signals.call_apart(inspect, what, settings.stall_timeout)
            self._build_seconds = time.monotonic() - began
        return self._problems[key]

    def play_randomly(self, settings: Settings, at_any_cost: bool = False) -> RandomPlay | None:
        """None if that would hold up the run, or if it fails. Only workers outlive such faults."""
        is_worth_it = at_any_cost or self._build_seconds < _QUICK_BUILD_SECONDS
        if is_worth_it and not self._has_played and settings.env.name != EDITOR:
            self._has_played = True
            seconds = 2 * self._build_seconds + settings.hang_timeout
            with suppress(InputError, RunError):
                play = partial(_play_quietly, settings)
                self._played = self._signals.call_apart(play, "random play", seconds)
        return self._played


def _play_quietly(settings: Settings) -> RandomPlay:
    """Whatever the environment has to say, it will say again in a worker."""
    nowhere = os.open(os.devnull, os.O_WRONLY)
    for descriptor in (1, 2):
        os.dup2(nowhere, descriptor)
    return play_randomly(settings.env, Context(0, settings.workers))
