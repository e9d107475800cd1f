"""Going on with a stored run: what is read from it, and what may not have changed."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from asyncrl.config import resolve
from asyncrl.config.files import read_config
from asyncrl.config.layers import SECTIONS, dotted, merge, to_layer
from asyncrl.config.presets import Layer
from asyncrl.config.settings import Settings
from asyncrl.errors import InputError
from asyncrl.imports import IN_SCRIPT, is_path
from asyncrl.runs import directory
from asyncrl.runs.checkpoint import Checkpoint, read_checkpoint

_FIXED_FOR_A_RUN = (
    "env.name",
    "env.frame_size",
    "env.frame_stack",
    "env.images",
    "env.unbounded_actions",
    "env.normalize_observations",
    "env.normalize_rewards",
    "algo.name",
    "algo.dueling",
    "algo.critics",
    "network",
    "optimizer.name",
)
_UP_TO_THE_CLUSTER = ("workers", "envs_per_worker", "wait_timeout")


def read_run(run: Path) -> tuple[Layer, Checkpoint | None]:
    """The run's settings, and its checkpoint if it got as far as one.

    A setting that is newer than the run is as in its checkpoint, whatever today's preset says.
    """
    latest, config = run / directory.LATEST, run / directory.CONFIG
    restored = read_checkpoint(latest) if latest.exists() else None
    if restored is None and (run / directory.BEST).exists():
        raise InputError(f"{latest} is missing. To go on from {directory.BEST}, copy it there.")
    if restored is None:
        return to_layer(read_config(config)), None
    trained = restored.settings.model_dump()
    written = to_layer(read_config(config)) if config.exists() else {}
    sections = {name: trained[name] | written.get(name, {}) for name in SECTIONS}
    return trained | written | sections, restored


def resumed(saved: Layer, given: Layer) -> Layer:
    """The run's settings under the new ones. A new budget replaces the whole old one."""
    if "steps" in given or "max_time" in given:
        saved = merge(saved, {"steps": None, "max_time": None})
    return merge(saved, given)


def inherited(donor: Checkpoint) -> Layer:
    """The settings that its weights need. Today's preset may have others than it had."""
    keys = {
        "env": {"images", "unbounded_actions", "normalize_observations", "clip_observations"},
        "network": {"hidden", "activation", "scale_observations"},
    }
    return donor.settings.model_dump(include=keys)


def check_unchanged(saved: Settings, now: Layer, keys: tuple[str, ...] = _FIXED_FOR_A_RUN) -> None:
    """A key stands for one setting, or for a whole section."""
    for key, old, new in _differences(saved, now):
        has_moved = str(old).startswith(IN_SCRIPT) and is_path(new)
        if (key in keys or key.partition(".")[0] in keys) and not has_moved:
            raise InputError(f"{key} cannot change when a run resumes: it is {old}, not {new}.")


def check_same_run(run: Path, saved: Layer, now: Settings) -> None:
    for key, old, new in _differences(resolve.check(saved), now.model_dump()):
        is_renamed = _without_digests(old) == _without_digests(new)
        if key not in _UP_TO_THE_CLUSTER and not is_renamed:
            raise InputError(
                f"{run} holds a run whose {key} is {old}, not {new}. Choose another --out, or "
                "change that run's settings with --resume."
            )


def measure_of(settings: Settings) -> str:
    """Within one environment, scores compare where this is the same."""
    env = settings.env.model_dump(
        include={"kwargs", "wrappers", "max_episode_steps", "sticky_actions"}
    )
    played = settings.evaluation.model_dump(exclude={"every", "render", "video"})
    measure = [env, None if settings.evaluation.every is None else played]
    return _without_digests(json.dumps(measure, sort_keys=True))


def _differences(saved: Settings, now: Layer) -> Iterator[tuple[str, Any, Any]]:
    theirs = dotted(now)
    for key, old in dotted(saved.model_dump()).items():
        if theirs.get(key, old) != old:
            yield key, old, theirs[key]


def _without_digests(value: Any) -> str:
    """Those that end the names of a script's things, which change when it runs again."""
    return re.sub(rf"({IN_SCRIPT}\w+)-[0-9a-f]{{8}}", r"\1", repr(value))
