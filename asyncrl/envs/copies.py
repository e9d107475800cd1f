"""The copies of an environment in one batch: where they run, and replacing one that fails."""

import os
import time
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

from asyncrl.config.settings import EnvSettings
from asyncrl.envs.batch import Monitor
from asyncrl.envs.bridge import Bridge
from asyncrl.envs.intake import Misfit, NotFinite
from asyncrl.envs.portable.building import build
from asyncrl.envs.portable.simulation import Recipe, Simulation
from asyncrl.errors import InputError, RunError, user_traceback
from asyncrl.imports import IN_SCRIPT
from asyncrl.variables import values_for

FAULTS = (Exception, SystemExit)
_MOST_FAULTS = 10
"""A batch gives up when faults outnumber sound episodes by this, and by one for each copy."""
_LONG_LIFE = 2000
"""A copy that lasted this many steps counts as a sound episode, since episodes may have no end."""


class Copies:
    def __init__(self, settings: EnvSettings, recipe: Recipe, monitor: Monitor) -> None:
        """It starts with no copy."""
        for name in settings.imports() if settings.python else []:
            if name.startswith(IN_SCRIPT):
                raise InputError(
                    f"--env-python cannot import {name} from a script. Move it into a module."
                )
        self.recipe, self.monitor = recipe, monitor
        self.simulations: list[Simulation] = []
        self.reset_seconds: list[float] = []
        """How long each of the seeded resets took."""
        self.steps = 0
        """The steps of the whole batch, which the batch counts."""
        self.are_side_by_side = bool(settings.isolate)
        """Whether all copies step at the same time, each in its own process."""
        self._template: Bridge | None = None
        """The process that forks those."""
        self._settings, self._home = settings, Path.cwd()
        self._open: dict[int, Simulation] = {}
        self._bridges: dict[int, Bridge] = {}
        self._built_at: dict[int, int] = {}
        self._calls: list[tuple[str, list[Any], dict[str, Any]]] = []
        self._wrapper_state: dict[str, Any] = {}
        self._builds = self._excess_faults = 0

    def add(self) -> None:
        self.simulations.append(self._build(len(self.simulations)))

    def start(self, method: str, arguments: Iterable[tuple[int, Any]]) -> None:
        """Let these copies start a call, if they run side by side."""
        for copy, argument in arguments if self.are_side_by_side else ():
            self.simulations[copy].start(method, argument)

    def reset(self, copy: int, seed: int) -> Any:
        began = time.monotonic()
        first = self.simulations[copy].reset(seed)
        self.reset_seconds.append(time.monotonic() - began)
        return first

    def call(self, method: str, arguments: list[Any], keywords: dict[str, Any]) -> None:
        self._calls.append((method, arguments, keywords))
        for simulation in self.simulations:
            simulation.call(method, arguments, keywords)
            self.monitor.progress(0)

    def wrapper_state(self) -> dict[str, Any]:
        if self.simulations[0].is_ready():  # If not, it is in a long reset.
            self._wrapper_state = self.simulations[0].wrapper_state()
        return self._wrapper_state

    def restore_wrappers(self, state: dict[str, Any]) -> None:
        self._wrapper_state = state
        for simulation in self.simulations:
            simulation.restore_wrappers(state)

    @property
    def is_failing(self) -> bool:
        """Unless it is, episodes need not be counted."""
        return self._excess_faults > 0

    def count_episodes(self, count: int) -> None:
        self._excess_faults = max(0, self._excess_faults - count)

    def count_fault(self, copy: int, error: BaseException) -> bool:
        """Returns whether the copy should be rebuilt. If not, the error is to be passed on."""
        is_a_rule_broken = isinstance(error, InputError | RunError | Misfit)
        if not self.monitor.recovers or (is_a_rule_broken and not isinstance(error, NotFinite)):
            return False
        if self.steps - self._built_at[copy] >= _LONG_LIFE:
            self.count_episodes(1)
        else:
            self._excess_faults += 1
        self._built_at[copy] = self.steps
        if self._excess_faults >= _MOST_FAULTS + len(self.simulations):
            return False
        self.monitor.fault(f"{error}." if isinstance(error, NotFinite) else user_traceback(error))
        return True

    def rebuild(self, copy: int) -> int:
        """Replace a copy with one that has had the same calls. Returns a seed for its reset."""
        with self.monitor.closing(), suppress(*FAULTS):  # It is known to be broken.
            old = self._open.pop(copy, None)
            if self._settings.isolate:
                self._bridges.pop(copy).close()
            elif old is not None:
                old.discard()
        self.simulations[copy] = simulation = self._build(copy)
        simulation.restore_wrappers(self._wrapper_state)
        for call in self._calls:
            simulation.call(*call)
        return (self.recipe.seed + self._builds) % 2**31

    def close(self) -> None:
        """Every copy is closed, even if another raises."""
        with ExitStack() as stack:
            for opened in filter(
                None, (self._template, *self._bridges.values(), *self._open.values())
            ):
                stack.callback(self._close_one, opened)
            for bridge in self._bridges.values():
                bridge.hang_up()
            self._open, self._bridges, self._template = {}, {}, None

    def _close_one(self, opened: Any) -> None:
        with self.monitor.closing():
            opened.close()

    def _new_bridge(self) -> Bridge:
        start = partial(Bridge.start, self._settings.python, values_for(self.recipe))
        if not self._settings.isolate:
            return start()
        if self._template is None or not self._template.is_alive:
            self._template = start()
        return self._template.fork()

    def _build(self, copy: int) -> Simulation:
        settings, recipe = self._settings, self.recipe
        context, seed = {**recipe.context, "env_index": copy}, (recipe.seed + self._builds) % 2**31
        self._builds += 1
        os.chdir(self._home)  # An earlier copy may have left it.
        with self.monitor.building():
            make, place = build, copy if settings.isolate else 0
            if settings.isolate or settings.python is not None:
                if place not in self._bridges:
                    self._bridges[place] = self._new_bridge()
                make = self._bridges[place].build
            self._open[copy] = make(recipe._replace(context=context, seed=seed))
        self._built_at[copy] = self.steps
        return self._open[copy]
