"""Finding runs, and reading their metrics as columns."""

from array import array
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from asyncrl.config import resolve
from asyncrl.config.layers import read_layer
from asyncrl.config.settings import Settings
from asyncrl.errors import InputError, did_you_mean
from asyncrl.runs.directory import CONFIG, METRICS, PROVENANCE
from asyncrl.runs.metrics import EVALUATION, last_values, read_rows
from asyncrl.runs.sweep import is_sweep

_SEARCH_DEPTH = 3
_EVAL_AXES = ("step", "time")


@dataclass(frozen=True)
class Log:
    """What has been read of one run."""

    directory: Path
    name: str | None
    settings: Settings
    series: dict[str, np.ndarray]
    """For each metric that was asked for and is there, its [N, 2] points."""
    known: set[str]
    """The names of all of its metrics."""


def find_runs(paths: Iterable[Path]) -> list[Path]:
    """Each path is a run, one of a run's files, or a folder with runs in it."""
    found: dict[Path, Path] = {}
    for path in paths:
        try:
            if not path.exists():
                hint = did_you_mean(path.name, (other.name for other in path.parent.glob("*")))
                raise InputError(f"there is no {path}.{hint}")
            is_file = not path.is_dir()
            runs = list(_runs_in(path.parent, 0) if is_file else _runs_in(path, _SEARCH_DEPTH))
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}.") from None
        if not runs and not (is_file and is_sweep(path.parent)):  # As in SWEEP/*.
            raise InputError(f"{path} is not a run directory, and it holds none.")
        found |= {run.resolve(): run for run in runs}
    return list(found.values())


def read_log(run: Path, x: str, metrics: Collection[str]) -> Log:
    """An evaluation's point has the step and the time of the weights that were evaluated."""
    axes = {
        y: EVALUATION + x if y.startswith(EVALUATION) and x in _EVAL_AXES else x for y in metrics
    }
    points: dict[str, array[float]] = defaultdict(lambda: array("d"))
    known: set[str] = set()
    for row in read_rows(run / METRICS):
        known.update(row)
        for y, axis in axes.items():
            x_value, y_value = row.get(axis), row.get(y)
            if isinstance(x_value, int | float) and isinstance(y_value, int | float):
                points[y].extend((x_value, y_value))
    series = {name: np.reshape(values, (-1, 2)) for name, values in points.items()}
    series = {name: xy[np.isfinite(xy).all(axis=1)] for name, xy in series.items()}
    series = {name: xy for name, xy in series.items() if len(xy)}
    title = last_values(run / PROVENANCE).get("name")
    return Log(run, str(title) if title else None, _settings_of(run), series, known)


def _runs_in(folder: Path, depth: int) -> Iterator[Path]:
    if (folder / METRICS).is_file() and (folder / CONFIG).is_file():
        yield folder
    elif depth:
        for inner in sorted(path for path in folder.iterdir() if path.is_dir()):
            yield from _runs_in(inner, depth - 1)


def _settings_of(run: Path) -> Settings:
    layer = read_layer(run / CONFIG)
    try:
        return resolve.check(layer)
    except InputError as error:
        raise InputError(f"{run / CONFIG}: {error}") from None
