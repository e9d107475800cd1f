"""`--grid` and `--seeds`: many runs' settings, each with a name for its directory."""

import hashlib
import itertools
import json
import math
import re
from typing import Any, NamedTuple

from asyncrl.config.files import parse_yaml
from asyncrl.config.layers import to_layer
from asyncrl.config.presets import Layer
from asyncrl.config.secrets import concealed
from asyncrl.encoding import encode
from asyncrl.errors import InputError

Grid = dict[str, list[Any]]
"""The values of each key."""
SEED = "seed"

MOST_RUNS = 10_000
_LONGEST_NAME = 160


class Point(NamedTuple):
    name: str
    values: dict[str, Any]

    @property
    def layer(self) -> Layer:
        return to_layer(self.values)


def parse_grid(assignments: list[str], seeds: str | None) -> Grid:
    """The grid that `--grid` and `--seeds` give. The seed is its last key."""
    axes = [_parse_axis(assignment) for assignment in assignments]
    axes += [] if seeds is None else [(SEED, _parse_seeds(seeds))]
    grid: Grid = {}
    for key, values in sorted(axes, key=lambda axis: axis[0] == SEED):
        if key in grid:
            raise InputError(f"the grid has {key} twice. Give all of its values at once.")
        grid[key] = values
    if math.prod(map(len, grid.values())) > MOST_RUNS:
        raise InputError(f"the grid has more than {MOST_RUNS:,} runs.")
    for key, values in grid.items():
        if len({_name({key: value}) for value in values}) < len(values):
            raise InputError(f"the grid has one of the values of {key} twice.")
    return grid


def points_of(grid: Grid) -> list[Point]:
    """The runs, ordered by seed, so that an unfinished sweep has results for every setting."""
    keys = sorted(grid, key=lambda key: key != SEED)
    products = itertools.product(*(grid[key] for key in keys))
    ordered = ({key: values[keys.index(key)] for key in grid} for values in products)
    return [Point(_name(values), values) for values in ordered]


def spelt(value: Any) -> str:
    """The value as text, in the form that `--set` takes."""
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def _parse_axis(assignment: str) -> tuple[str, list[Any]]:
    key, _, text = (part.strip() for part in assignment.partition("="))
    values = parse_yaml(f"[{text}]", f"--grid {key}") if key else []
    if "kwargs" in key and isinstance(values, list):
        values = [encode(value, key) for value in values]
    try:
        json.dumps(values, allow_nan=False)
    except (TypeError, ValueError):
        values = []
    if not values or not isinstance(values, list):
        raise InputError(f"--grid takes KEY=VALUE,VALUE, as in algo=a3c,ppo, not {assignment!r}.")
    if any(concealed(to_layer({key: value}))[1] for value in values):
        raise InputError(
            f"--grid {key} has a secret, which would be stored in the names of the runs. Put it in "
            "an environment variable, and give a reference in quotes, as in '${env:NAME}'."
        )
    return key, values


def _parse_seeds(text: str) -> list[int]:
    seeds: list[int] = []
    for word in text.strip("[] ").split(","):
        match = re.fullmatch(r"(\d{1,15})(?:-(\d{1,15}))?", word.strip(), re.ASCII)
        span = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
        if not span:
            raise InputError(f"--seeds takes numbers and ranges, as in 1,2,3 or 1-5, not {text!r}.")
        seeds += span[: MOST_RUNS + 1]
    return seeds


def _name(values: dict[str, Any]) -> str:
    """A run's directory name. If it had to be altered to be valid, a digest keeps it unique."""
    text = ",".join(f"{key}={_short(value)}" for key, value in values.items())
    safe = re.sub(r"[^\w.=,+-]+", "_", text, flags=re.ASCII)[:_LONGEST_NAME]
    digest = hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()
    return safe if safe == text else f"{safe}-{digest[:8]}"


def _short(value: Any) -> str:
    is_widths = isinstance(value, list) and value and all(isinstance(x, int) for x in value)
    return "x".join(map(str, value)) if is_widths else spelt(value)
