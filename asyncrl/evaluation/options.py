"""How to evaluate, checked in one place for the command and the Python API."""

from pathlib import Path
from typing import Any

from pydantic import ValidationError

from asyncrl.config.resolve import explain_value
from asyncrl.config.settings import Fraction, Integer, PolicyKind, Real, Section, setting
from asyncrl.errors import InputError

ENDLESS_STEPS = 1_000_000
"""An episode that is this long, and far longer than those of training, is taken to have no end."""


class Options(Section):
    episodes: Integer = setting(10, "episodes to play (default: 10)", ge=1)
    seed: Integer = setting(0, "the same seed gives the same returns (default: 0)", ge=0)
    max_episode_steps: Integer | None = setting(
        None,
        "stop each episode after N steps (default: when the environment ends it)",
        ge=1,
        le=10**8,
    )
    policy: PolicyKind | None = setting(
        None, "softmax, gaussian or greedy (default: what suits the algorithm)"
    )
    epsilon: Fraction | None = setting(None, "the chance of a uniformly random action")
    env: str | None = setting(None, "play another environment with the same spaces")
    env_python: str | None = setting(None, "run the environment under this interpreter")
    network: str | None = setting(None, "where your network's builder is now, as module:name")
    render: bool = setting(False, "show a window; with no display, record beside the checkpoint")
    fps: Real | None = setting(None, "frames a second (default: real time)", ge=0.1, le=10_000)
    video: Path | None = setting(None, "record the episodes in this MP4 file")
    trust: bool = setting(False, "import and start what the checkpoint names")


def check_options(**given: Any) -> Options:
    try:
        options = Options(**{name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(explain_value(str(problem["loc"][0]), problem)) from None
    if options.video is not None and options.video.suffix.lower() != ".mp4":
        raise InputError(f"a video's name should end in .mp4, unlike {options.video}.")
    return options
