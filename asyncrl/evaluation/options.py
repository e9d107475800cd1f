"""How to evaluate, checked in one place for the command and the Python API."""

from pathlib import Path
from typing import Any

from asyncrl.config.resolve import validated
from asyncrl.config.settings import Fraction, Integer, PolicyKind, Real, Section, setting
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


def check_options(**given: Any) -> Options:
    options = validated(Options, {name: x for name, x in given.items() if x is not None})
    if options.video is not None and options.video.suffix.lower() != ".mp4":
        raise InputError(f"the video {options.video} should have a name that ends in .mp4.")
    return options
