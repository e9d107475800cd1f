"""Resuming a stored run: what is read from it, and what must not have changed."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from asyncrl.config import resolve
from asyncrl.config.layers import SECTIONS, dotted, merge, read_layer
from asyncrl.config.presets import AUTO, Layer
from asyncrl.config.secrets import hide
from asyncrl.config.settings import Settings
from asyncrl.errors import InputError
from asyncrl.imports import IN_SCRIPT, is_path
from asyncrl.learning.budget import Budget
from asyncrl.master.plan import Plan, Run
from asyncrl.runs import directory
from asyncrl.runs.checkpoint import Checkpoint, Damaged, read_checkpoint
from asyncrl.runs.comparison import is_same_environment, scores_are_comparable, without_digests
from asyncrl.runs.metrics import EVALUATION, last_values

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
_UP_TO_THE_CLUSTER = (
    *("workers", "envs_per_worker", "wait_timeout", "topology", "queue_size"),
    *("algo.rollout_length", "env.isolate", "optimizer.local_updates"),
)
"""Their defaults follow the machines, so the same command may give other values next time."""


class StoredRun(NamedTuple):
    folder: Path
    settings: Layer
    checkpoint: Checkpoint | None = None
    """It is None if the run ended before its first checkpoint."""
    fallback: tuple[Path, str] | None = None
    """If the latest checkpoint is damaged: the file that was read in its place, and the reason."""


def read_run(run: Path) -> StoredRun:
    """A setting that is newer than the run is as in its checkpoint, and not as in the preset."""
    latest, config = run / directory.LATEST, run / directory.CONFIG
    if not latest.exists():
        if (run / directory.BEST).exists():
            raise InputError(
                f"{latest} is missing. To resume from {directory.BEST}, copy it there."
            )
        return StoredRun(run, hide(read_layer(config)))
    try:
        restored, fallback = read_checkpoint(latest), None
    except Damaged as error:
        path, restored = _furthest_intact(run, error)
        fallback = (path, str(error))
    trained = hide(restored.settings.model_dump())  # Version 1 stored secrets as they were given.
    written = hide(read_layer(config)) if config.exists() else {}
    sections = {name: trained[name] | written.get(name, {}) for name in SECTIONS}
    restored = replace(restored, settings=resolve.check(trained))
    return StoredRun(run, trained | written | sections, restored, fallback)


def outcome_if_ended(run: Path, plan: Plan) -> Run | None:
    """A run has not ended while its last weights still await their evaluation."""
    start, is_evaluated = plan.start, plan.settings.evaluation.every is not None
    last = last_values(run / directory.METRICS) if is_evaluated else {}
    step = last.get(f"{EVALUATION}step", -1)
    score = last.get(f"{EVALUATION}return_mean") if step >= start.scored_from else None
    limit = Budget(plan.settings).limit_reached(start.steps, start.episodes, start.seconds, score)
    is_owed = is_evaluated and (step != start.steps or score is None)
    if limit is None or (is_owed and limit != "stop_at_return"):
        return None
    return Run.of(run, start, limit, score)


def _furthest_intact(run: Path, damage: Damaged) -> tuple[Path, Checkpoint]:
    """Chooses between the best checkpoint and the newest numbered one that is intact."""
    numbered = (run / directory.NUMBERED).glob(f"{directory.ANY_NUMBERED}.h5")
    intact = []
    for paths in ([run / directory.BEST], sorted(numbered, key=os.path.getmtime, reverse=True)):
        for path in paths:
            with suppress(InputError):
                intact.append((path, read_checkpoint(path)))
                break
    if not intact:
        raise InputError(f"{damage} The run has no intact checkpoint to resume from.")
    return max(intact, key=lambda found: found[1].history.steps)


def with_comparable_scores(restored: Checkpoint, settings: Settings) -> Checkpoint:
    """The checkpoint without the scores that these settings would not have given."""
    update: dict[str, Any] = {}
    if not scores_are_comparable(restored.settings, settings):
        update["scored_from"] = restored.history.steps + 1
    if not is_same_environment(restored.settings, settings):
        update |= {"recent_scores": [], "leading_scores": [], "policy_scores": {}}
    return replace(restored, history=restored.history.model_copy(update=update))


def with_stored_settings(stored: StoredRun, given: Layer, resumes: bool) -> Layer:
    """A resumed run has its stored settings under the new ones."""
    saved = stored.settings
    if given.get("algo", {}).get("name") == AUTO:  # It was chosen when the run began.
        chosen: Layer = {
            k: saved[k] for k in ("topology", "envs_per_worker", "replay") if k in saved
        }
        given = merge(chosen, given, {"algo": {"name": resolve.check(saved).algo.name}})
    if not resumes:
        return given
    if "steps" in given or "max_time" in given:  # A new budget replaces the whole old one.
        saved = merge(saved, {"steps": None, "max_time": None})
    if stored.checkpoint is not None:  # Later, another algorithm would refuse this one's keys.
        check_unchanged(stored.checkpoint.settings, merge(saved, given), ("algo.name",))
    return merge(saved, given)


def inherited(source: Checkpoint) -> Layer:
    """The settings that a checkpoint's weights need, which today's preset may not have."""
    env = {"images", "frame_size", "unbounded_actions"}
    env |= {"normalize_observations", "clip_observations"}
    network = {"hidden", "activation", "layer_norm", "scale_observations", "motion_gain"}
    network |= set() if is_path(source.settings.network.name) else {"name", "crop_pictures"}
    return source.settings.model_dump(include={"env": env, "network": network})


def check_unchanged(saved: Settings, now: Layer, keys: tuple[str, ...] = _FIXED_FOR_A_RUN) -> None:
    """A key stands for one setting, or for a whole section."""
    for key, old, new in _differences(saved, now):
        has_moved = str(old).startswith(IN_SCRIPT) and is_path(new)
        if (key in keys or key.partition(".")[0] in keys) and not has_moved:
            raise InputError(f"{key} cannot change when a run resumes. It is {old}, not {new}.")


def check_same_run(stored: StoredRun, now: Settings) -> None:
    for key, old, new in _differences(resolve.check(stored.settings), now.model_dump()):
        is_renamed = without_digests(old) == without_digests(new)
        if key not in _UP_TO_THE_CLUSTER and not is_renamed:
            raise InputError(
                f"{stored.folder} holds a run whose {key} is {old}, not {new}. Choose another "
                "--out, or change that run's settings with --resume."
            )


def _differences(saved: Settings, now: Layer) -> Iterator[tuple[str, Any, Any]]:
    theirs = dotted(now)
    for key, old in dotted(saved.model_dump()).items():
        if theirs.get(key, old) != old:
            yield key, old, theirs[key]
