"""Going on with a stored run: what is read from it, and what may not have changed."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from asyncrl.config import resolve
from asyncrl.config.files import read_config
from asyncrl.config.layers import SECTIONS, dotted, merge, to_layer
from asyncrl.config.presets import Layer
from asyncrl.config.secrets import concealed, hide
from asyncrl.config.settings import Settings
from asyncrl.errors import InputError
from asyncrl.imports import IN_SCRIPT, is_path
from asyncrl.runs import directory
from asyncrl.runs.checkpoint import Checkpoint, Damaged, read_checkpoint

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
_WITHOUT_EFFECT_ON_SCORES = {"python", "reward_scale", "clip_rewards", "end_on_life_loss"}
_UP_TO_THE_CLUSTER = ("workers", "envs_per_worker", "wait_timeout")


class StoredRun(NamedTuple):
    settings: Layer
    checkpoint: Checkpoint | None = None
    """If it got as far as one."""
    fallback: tuple[Path, str] | None = None
    """If the latest checkpoint is damaged: the file that was read in its place, and the reason."""


def read_run(run: Path) -> StoredRun:
    """A setting that is newer than the run is as in its checkpoint, and not as in the preset."""
    latest, config = run / directory.LATEST, run / directory.CONFIG
    if not latest.exists():
        if (run / directory.BEST).exists():
            raise InputError(f"{latest} is missing. To go on from {directory.BEST}, copy it there.")
        return StoredRun(hide(to_layer(read_config(config))))
    try:
        restored, fallback = read_checkpoint(latest), None
    except Damaged as error:
        path, restored = _furthest_intact(run, error)
        fallback = (path, str(error))
    trained = hide(restored.settings.model_dump())  # Version 1 stored secrets as they were given.
    written = hide(to_layer(read_config(config))) if config.exists() else {}
    sections = {name: trained[name] | written.get(name, {}) for name in SECTIONS}
    restored = replace(restored, settings=resolve.check(trained))
    return StoredRun(trained | written | sections, restored, fallback)


def _furthest_intact(run: Path, damage: Damaged) -> tuple[Path, Checkpoint]:
    """Of the best checkpoint and the newest numbered one that is intact."""
    numbered = (run / directory.NUMBERED).glob(f"{directory.ANY_NUMBERED}.h5")
    intact = []
    for paths in ([run / directory.BEST], sorted(numbered, key=os.path.getmtime, reverse=True)):
        for path in paths:
            with suppress(InputError):
                intact.append((path, read_checkpoint(path)))
                break
    if not intact:
        raise InputError(f"{damage} The run has no intact checkpoint to go on from.")
    return max(intact, key=lambda found: found[1].history.steps)


def with_comparable_scores(restored: Checkpoint, settings: Settings) -> Checkpoint:
    """Without those of its scores that these settings would not have given."""
    update: dict[str, Any] = {}
    if not scores_compare(restored.settings, settings):
        update["scored_from"] = restored.history.steps + 1
    if not is_same_environment(restored.settings, settings):
        update |= {"recent_scores": [], "leading_scores": [], "policy_scores": {}}
    return replace(restored, history=restored.history.model_copy(update=update))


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


def is_same_environment(stored: Settings, now: Settings) -> bool:
    """Whether the same actions get the same raw scores."""
    first, second = (_env_of(x) for x in (stored, now))
    # Version 1 stored a script's names without their digests.
    return all(
        first[key] == second[key] or repr(first[key]) == _without_digests(second[key])
        for key in first.keys() - _WITHOUT_EFFECT_ON_SCORES
    )


def scores_compare(stored: Settings, now: Settings) -> bool:
    return is_same_environment(stored, now) and _evaluation_of(stored) == _evaluation_of(now)


def measure_of(settings: Settings) -> str:
    """The scores of a sweep's runs on one environment compare where this is the same."""
    env = _env_of(settings)
    task = [env[key] for key in ("kwargs", "wrappers", "max_episode_steps", "sticky_actions")]
    return json.dumps([task, _evaluation_of(settings)], sort_keys=True)


def _evaluation_of(settings: Settings) -> Layer | None:
    played = settings.evaluation.model_dump(exclude={"every", "render", "video"})
    return None if settings.evaluation.every is None else played


def _env_of(settings: Settings) -> Layer:
    return concealed(settings.model_dump(include={"env"}))[0]["env"]


def _differences(saved: Settings, now: Layer) -> Iterator[tuple[str, Any, Any]]:
    theirs = dotted(now)
    for key, old in dotted(saved.model_dump()).items():
        if theirs.get(key, old) != old:
            yield key, old, theirs[key]


def _without_digests(value: Any) -> str:
    """Those that end the names of a script's things, which may change when it runs again."""
    return re.sub(rf"({IN_SCRIPT}[\w.]+)-[0-9a-f]{{8}}", r"\1", repr(value))
