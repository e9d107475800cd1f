"""From what the user asked for to a run that is known to be startable. Needs no TensorFlow."""

import os
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from asyncrl.config import resolve
from asyncrl.config.files import check_readable, read_config
from asyncrl.config.layers import merge, to_layer
from asyncrl.config.presets import Layer
from asyncrl.config.settings import EnvSettings, Settings
from asyncrl.distributed.confinement import why_unconfinable
from asyncrl.envs.factory import Problem, inspect_env
from asyncrl.errors import InputError
from asyncrl.runs import directory
from asyncrl.runs.checkpoint import Checkpoint, History, read_checkpoint
from asyncrl.training.experience import check_memory
from asyncrl.training.processes import Child
from asyncrl.training.request import Request
from asyncrl.training.signals import StopSignals

_FIXED_FOR_A_RUN = (
    "env.name",
    "env.frame_size",
    "algo.dueling",
    "network",
    "optimizer.name",
)


@dataclass(frozen=True)
class Plan:
    settings: Settings
    problem: Problem
    restored: Checkpoint | None
    open_ports: str | None
    """Why the servers' ports will answer other hosts, if they will."""

    @property
    def confined(self) -> bool:
        return self.open_ports is None

    @property
    def start(self) -> History:
        return self.restored.history if self.restored else History()


def make_plan(request: Request, signals: StopSignals) -> Plan:
    given = merge(to_layer(read_config(request.config)) if request.config else {}, request.settings)
    restored = None
    if request.resume is not None:
        given, restored = _continue(request.resume, given)
    explicit = resolve.check(given)

    # The environment is built in a child, so that nothing it does can harm the master.
    probe = Child("asyncrl-probe", partial(_inspect, explicit.env))
    try:
        problem = signals.result_of(probe, f"building {explicit.env.name}", explicit.stall_timeout)
    finally:
        probe.kill()
    settings = resolve.resolve(merge(given, {"env": problem.settings}), problem.traits)
    if restored is not None:
        _check_unchanged(restored.settings, settings.model_dump(), _FIXED_FOR_A_RUN)
        if restored.spaces != problem.spaces:
            raise InputError(
                f"the run has {restored.spaces.describe()}, but {settings.env.name} now has "
                f"{problem.spaces.describe()}, or other bounds."
            )
    check_readable(settings.model_dump(), f"the run's {directory.CONFIG}")
    check_memory(settings, problem)
    return Plan(settings, problem, restored, why_unconfinable())


def _inspect(settings: EnvSettings) -> Problem:
    # Standard output may be carrying the settings of a dry run.
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    return inspect_env(settings)


def _continue(run: Path, given: Layer) -> tuple[Layer, Checkpoint | None]:
    """The run's settings under the new ones, and its checkpoint if it got as far as one."""
    latest, config = run / directory.LATEST, run / directory.CONFIG
    restored = read_checkpoint(latest) if latest.exists() else None
    if restored is None and (run / directory.BEST).exists():
        raise InputError(f"{latest} is missing. To go on from {directory.BEST}, copy it there.")
    if restored is not None and not config.exists():
        saved = restored.settings.model_dump()
    else:
        saved = to_layer(read_config(config))
    if restored is not None:  # Now, or the other algorithm would stumble over this one's keys.
        _check_unchanged(restored.settings, merge(saved, given), ["algo.name"])
    if "steps" in given or "max_time" in given:
        saved = merge(saved, {"steps": None, "max_time": None})
    return merge(saved, given), restored


def _check_unchanged(saved: Settings, now: Layer, keys: Iterable[str]) -> None:
    """A key stands for one setting, or for a whole section."""
    for fixed in keys:
        section, _, only = fixed.partition(".")
        for key, old in saved.model_dump()[section].items():
            new = now.get(section, {}).get(key, old)
            if only in ("", key) and new != old:
                raise InputError(
                    f"{section}.{key} cannot change when a run resumes: it is {old}, not {new}."
                )
