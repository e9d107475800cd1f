"""From layers to checked settings: the one place where settings are refused."""

import math
import reprlib
from collections.abc import Collection
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from asyncrl.config import compatibility
from asyncrl.config.layers import SECTIONS, leaves, merge
from asyncrl.config.machine import usable_cores
from asyncrl.config.presets import (
    ALGORITHMS,
    AUTO,
    COMMON,
    DEFAULT_ALGORITHM,
    Layer,
    Trait,
    presets,
)
from asyncrl.config.settings import AlgoSettings, EnvSettings, Settings
from asyncrl.errors import InputError, did_you_mean, nearest
from asyncrl.imports import is_path

Checked = TypeVar("Checked", bound=BaseModel)

_MOST_DEFAULT_WORKERS = 16
_MOST_DEFAULT_ROWS = 16
_FEWEST_ROWS_OF_IMAGES = 4
"""A convolution is much slower for each image in a smaller batch."""
_SHORTEST_POOLED_ROLLOUT = 16
_DEFAULT_HIDDEN = {"mlp": [64, 64], "small-cnn": [256], "nature-cnn": [512], "impala-cnn": [256]}


def check(layer: Layer) -> Settings:
    """The settings that `layer` gives by itself, without a preset."""
    algo = merge({"algo": {"name": DEFAULT_ALGORITHM}}, layer)["algo"]
    name = algo.get("name") if isinstance(algo, dict) else algo
    if is_path(name):  # Nothing is imported here, so `like` stands in for its class.
        name = algo.get("like")
    if not isinstance(name, str) or name not in ALGORITHMS:
        known, hint = ", ".join(ALGORITHMS), did_you_mean(str(name), [AUTO, *ALGORITHMS])
        raise InputError(f"unknown algorithm {name!r}. The algorithms are {known}.{hint}")
    algo_settings = validated(presets()[name].settings, algo, name, "algo")
    settings = validated(Settings, {**layer, "algo": algo_settings}, name)
    compatibility.check_choices(settings)
    return settings


def check_env(layer: Layer) -> EnvSettings:
    """The `env` section by itself."""
    return validated(EnvSettings, layer, DEFAULT_ALGORITHM, "env")


def resolve(given: Layer, traits: Collection[Trait], agents: int = 1) -> Settings:
    """What the user gave, over the algorithm's preset for a problem with these traits.

    Each of an environment's `agents` counts as one of the preset's environments.
    """
    explicit = check(given)
    compatibility.check_actions(explicit, traits)
    preset = presets()[explicit.algo.family]
    replay = given.get("replay", {}).get("name", preset.replays[0])
    traits = [*traits, "no replay"] if replay == "none" else traits
    traits = [*traits, "noisy"] if explicit.network.noisy != "none" else traits
    traits = [*traits, "memory"] if explicit.network.lstm else traits
    traits = [*traits, "hindsight"] if explicit.replay.hindsight else traits
    layers = (layer for trait, layer in preset.layers.items() if trait in traits)
    defaults = merge(COMMON, {"topology": preset.topologies[0]}, *layers)
    workers = workers_of(explicit)
    fewest = _FEWEST_ROWS_OF_IMAGES if "pixels" in traits else 1
    rows = min(max(defaults.pop("envs") // workers, fewest), _MOST_DEFAULT_ROWS)
    derived: Layer = {
        "workers": workers,
        "envs_per_worker": math.ceil(rows / agents),
        "replay": {"name": replay},
    }
    if explicit.repeatable:
        derived["topology"] = "workers"
    # Beside a convolution a push costs little, and local updates depend on the clock.
    if "pixels" in traits or explicit.repeatable or is_path(explicit.optimizer.name):
        derived["optimizer"] = {"local_updates": 1}
    if "reward_scale" in explicit.env.model_fields_set:  # A normalizer would undo it.
        defaults = merge(defaults, {"env": {"normalize_rewards": False}})
    if not explicit.network.scale_observations:
        defaults = merge(defaults, {"env": {"normalize_observations": False}})
    if explicit.network.imports():
        derived["resources"] = {"convolutions": "pixels" in traits}
    if explicit.network.critic is not None:
        derived["network"] = {"shared": False}
    preset_steps = defaults.pop("steps")
    layer = merge(defaults, derived, given)
    if explicit.steps is None and explicit.max_time is None:
        layer["steps"] = preset_steps
    network = layer.get("network", {})
    if network.get("hidden") is None:
        hidden = _DEFAULT_HIDDEN.get(network.get("name", "mlp"), [])
        layer = merge(layer, {"network": {"hidden": hidden}})
    settings = check(merge(layer, _for_pooling(check(layer), given, agents)))
    compatibility.check_fit(settings, traits)
    return settings


def _for_pooling(settings: Settings, given: Layer, agents: int) -> Layer:
    """Where a central learner pools rollouts into batches of a fixed size, as PPO's does.

    The rollouts that are under way make up two batches at most, however many workers there are, and
    the queue holds one. So workers go on while the learner trains, and their data stays recent.
    """
    batch, rows = getattr(settings.algo, "batch_size", None), settings.envs_per_worker * agents
    if not (batch and settings.central):
        return {}
    length = settings.algo.rollout_length
    if "rollout_length" not in given.get("algo", {}):
        length = min(length, max(2 * batch // (settings.workers * rows), _SHORTEST_POOLED_ROLLOUT))
    room = given.get("queue_size", min(max(settings.queue_size, batch // (length * rows)), 1024))
    return {"algo": {"rollout_length": length}, "queue_size": room}


def workers_of(explicit: Settings) -> int:
    """The number of workers that the user gave, or else the default."""
    if "workers" in explicit.model_fields_set or explicit.repeatable:
        return explicit.workers
    return min(usable_cores(), _MOST_DEFAULT_WORKERS)


def help_lines(algo: type[AlgoSettings]) -> dict[str, str]:
    """The help line of each dotted key, for a run of this algorithm."""
    lines: dict[str, str] = {}
    for name, field in Settings.model_fields.items():
        if name in SECTIONS:
            section: Any = algo if name == "algo" else field.annotation
            lines |= {f"{name}.{key}": f.description for key, f in section.model_fields.items()}
        else:
            lines[name] = str(field.description)
    return lines


def validated(
    model: type[Checked], content: Any, algorithm: str = DEFAULT_ALGORITHM, *prefix: str
) -> Checked:
    """Validate `content`, or raise a one-line `InputError`. `prefix` names its section."""
    try:
        return model.model_validate(content)
    except ValidationError as error:
        # A misspelt key also leaves the right one missing; the misspelling is the cause.
        problem = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        key = ".".join(map(str, (*prefix, *problem["loc"])))
        raise InputError(_explain(key, problem, algorithm)) from None


def _explain(key: str, problem: Any, algorithm: str) -> str:
    if key.startswith("env.wrappers.") and problem["type"] in ("missing", "extra_forbidden"):
        return f"{key}: a wrapper is a module:name, or has the keys name and kwargs."
    if problem["type"] == "missing":
        return "no environment was named. Give one, as in --env CartPole."
    if problem["type"] in ("extra_forbidden", "invalid_key"):
        return _explain_unknown(key, problem["input"], algorithm)
    reason = problem["msg"].removeprefix("Input ").removeprefix("Value error, ")
    if problem["type"] == "value_error" and key in SECTIONS:  # Its keys do not go together.
        return f"{key}: {reason}."
    hint = ""
    if problem["type"] == "literal_error":
        hint = did_you_mean(str(problem["input"]), problem["ctx"]["expected"].split("'")[1::2])
    return f"{key} is {reprlib.repr(problem['input'])}: {reason}.{hint}"


def _explain_unknown(key: str, value: Any, algorithm: str) -> str:
    wrong, inner = key, next(iter(leaves(value)), "") if isinstance(value, dict) else ""
    key = f"{key}.{inner}" if inner else key
    owners = [name for name, preset in presets().items() if key in help_lines(preset.settings)]
    if owners and algorithm not in owners:
        return f"{key} is a setting of {', '.join(owners)}, not of {algorithm}."
    known = help_lines(presets()[algorithm].settings)
    by_last_part = {name.rpartition(".")[2]: name for name in known if not name.endswith(".name")}
    last_part = key.rpartition(".")[2]
    named = [section for section in SECTIONS if f"{section}.name" in known and not inner]
    mappings = [name for name in known if name.endswith(("kwargs", "options"))]
    mapping = nearest(wrong, known) if inner and "." in wrong else None
    match = (
        (f"{mapping}.{inner}" if mapping in mappings else None)
        or by_last_part.get(last_part)
        or nearest(key, [*known, *named])
        or by_last_part.get(nearest(last_part, by_last_part) or "")
    )
    if match in mappings and "." in key and inner:  # As in envv.kwargs.size.
        match = f"{match}.{last_part}"
    hint = (
        f"Did you mean {match!r}?"
        if match
        else "Run asyncrl-train --list-settings to see them all."
    )
    return f"unknown setting {key!r}. {hint}"
