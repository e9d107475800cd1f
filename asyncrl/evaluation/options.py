"""How to evaluate, checked in one place for the command and the Python API."""

from pathlib import Path
from typing import Any

from asyncrl.config.layers import leaves
from asyncrl.config.presets import Layer
from asyncrl.config.resolve import validated
from asyncrl.config.settings import Fraction, Integer, PolicyKind, Real, Section, Settings, setting
from asyncrl.errors import InputError


class Options(Section):
    """The flags of `asyncrl-eval`."""

    episodes: Integer = setting(10, ge=1)
    seed: Integer = setting(0, ge=0)
    max_episode_steps: Integer | None = setting(None, ge=1, le=10**8)
    policy: PolicyKind | None = None
    epsilon: Fraction | None = None
    env: str | None = None
    env_python: str | None = None
    network: str | None = None
    render: bool = False
    fps: Real | None = setting(None, ge=0.1, le=10_000)
    video: Path | None = None
    trust: bool = False
    env_changes: Any = setting({})
    """The keys of the `env` section that `--set` gives."""


def during_training(settings: Settings, seed: int = 0) -> Options:
    """The options of a run's own evaluations."""
    own = settings.evaluation
    given = own.model_dump(include={"episodes", "max_episode_steps", "policy", "epsilon"})
    return check_options({"env": own.env}, **given, seed=seed, trust=True)


def check_options(set: Layer | None = None, **given: Any) -> Options:
    layer = set or {}
    for key in leaves({name: x for name, x in layer.items() if name != "env"}):
        raise InputError(
            f"an evaluation can only set the keys of env, such as env.kwargs.NAME, and not {key}."
        )
    changes = dict(layer.get("env", {}))
    given |= {"env": changes.pop("name", given.get("env")), "env_changes": changes}
    options = validated(Options, {name: x for name, x in given.items() if x is not None})
    if options.video is not None and options.video.suffix.lower() != ".mp4":
        raise InputError(f"the video {options.video} should have a name that ends in .mp4.")
    return options
