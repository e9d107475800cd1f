"""Finding the checkpoint that a name means, and following it while its run trains."""

import time
from collections.abc import Iterator
from pathlib import Path

from asyncrl import timeouts
from asyncrl.errors import InputError, did_you_mean
from asyncrl.runs import directory
from asyncrl.runs.checkpoint import Checkpoint, read_checkpoint
from asyncrl.runs.sweep import is_sweep

_START_TIMEOUT = 15.0
"""How long a watcher waits for a run that is being started at the same moment."""


def locate(name: str) -> Path:
    """Find a file, a run's latest checkpoint, a sweep's best one, or a file of the newest run."""
    path = _path_of(name)
    if not path.exists():
        raise _missing(name, path)
    return path


def follow(name: str) -> Iterator[tuple[Path, Checkpoint]]:
    """The checkpoint as it is, then each newer one, until its run has ended."""
    deadline = time.monotonic() + _START_TIMEOUT
    while not (path := _path_of(name)).exists():
        if time.monotonic() > deadline and not directory.is_training(path.parent):
            raise _missing(name, path)
        time.sleep(timeouts.POLL)
    seen_file = seen_step = None
    while True:
        # Check this first: a run that has ended by now has already written its last checkpoint.
        training = directory.is_training(path.parent)
        try:
            stat = path.stat()
        except OSError:
            raise _missing(name, path) from None
        if (stat.st_ino, stat.st_mtime_ns) != seen_file:
            seen_file = (stat.st_ino, stat.st_mtime_ns)
            checkpoint = read_checkpoint(path)
            if checkpoint.history.steps != seen_step:
                seen_step = checkpoint.history.steps
                yield path, checkpoint
        if not training:
            return
        time.sleep(timeouts.POLL)


def _path_of(name: str) -> Path:
    path = Path(name)
    try:
        if path.is_dir():
            return path / (directory.BEST if is_sweep(path) else directory.LATEST)
        if path.exists() or "/" in name:
            return path
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}.") from None
    newest = directory.newest_run()
    return newest / name if newest else path


def _missing(name: str, path: Path) -> InputError:
    hint = did_you_mean(path.name, (other.name for other in path.parent.glob("*.h5")))
    if path != Path(name) and not Path(name).is_dir():
        return InputError(f"there is no {name} here or in the newest run, {path.parent}.{hint}")
    return InputError(f"there is no checkpoint at {path}.{hint}")
