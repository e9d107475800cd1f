"""A run's directory: its file names, and the lock that says a master is at work in it."""

import fcntl
import itertools
import os
import re
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from asyncrl.errors import InputError
from asyncrl.runs.atomic import remove_leftovers, write_atomically

LATEST = "saved_model.h5"
BEST = "best_model.h5"
CONFIG = "config.yaml"
METRICS = "metrics.jsonl"
PROVENANCE = "provenance.jsonl"
CURVE = "curve.png"
EVENTS = "events.out.tfevents."
NUMBERED, VIDEOS = "checkpoints", "videos"
ANY_NUMBERED = "step-" + "[0-9]" * 12
SWEEP, SUMMARY = "sweep.json", "summary.csv"
HANGS, REPLAY = "hangs", "saved_replay"
_FILES = (LATEST, BEST, CONFIG, METRICS, PROVENANCE, CURVE, SWEEP, SUMMARY)
_LOCK = ".lock"
_ID = ".run-id"
_LOCK_TIMEOUT = 2.0
"""A watcher holds the lock for an instant, and a killed run's processes for a little longer."""


def base() -> Path:
    """Where runs go that are given no directory, and where a bare file name is looked for."""
    return Path(os.environ.get("ASYNCRL_RUNS") or "runs")


def numbered(step: int) -> str:
    """The stem of a file of that step. Such names sort as their steps do."""
    return f"step-{step:012}"


def set_aside(path: Path, label: str) -> Path:
    """Keep a copy under a name that no run writes to, such as best_model.LABEL.h5."""
    content, copy = path.read_bytes(), path.with_suffix(f".{label}{path.suffix}")
    for attempt in itertools.count(2):
        if not copy.exists() or copy.read_bytes() == content:
            break
        copy = path.with_suffix(f".{label}-{attempt}{path.suffix}")
    write_atomically(copy, content, like=path)
    return copy


def check_unused(directory: Path) -> None:
    """Refuse a directory that holds a run, or any file that a run would overwrite."""
    try:
        if directory.exists() and not directory.is_dir():
            raise InputError(f"{directory} is a file, but --out takes a directory.")
        if any((directory / name).exists() for name in (*_FILES, REPLAY)):
            raise InputError(
                f"{directory} already holds a run's files. "
                "Choose another --out, or continue that run with --resume."
            )
    except OSError as error:
        raise InputError(f"cannot use {directory}: {error.strerror}.") from None


def create(out: Path | None, title: str, runs: Path | None = None) -> Path:
    """Make `out`, or else a directory under `runs` with a name that no other run has."""
    runs, safe = runs or base(), re.sub(r"[^\w.-]+", "_", title).lstrip(".-")
    stem = f"{safe.encode()[:160].decode(errors='ignore')}-{time.strftime('%Y%m%d-%H%M%S')}"
    try:
        if out is not None:
            out.mkdir(parents=True, exist_ok=True)
            return out
        runs.mkdir(parents=True, exist_ok=True)
        for attempt in itertools.count(1):
            directory = runs / (stem if attempt == 1 else f"{stem}-{attempt}")
            with suppress(FileExistsError):
                directory.mkdir()
                break
    except OSError as error:
        raise InputError(f"cannot create {out or runs}: {error.strerror}.") from None
    return directory


@contextmanager
def claim(directory: Path) -> Iterator[None]:
    """Be the directory's only writer. The kernel drops the lock however the run ends."""
    try:
        lock = (directory / _LOCK).open("a")
    except OSError as error:
        raise InputError(f"cannot write in {directory}: {error.strerror}.") from None
    with lock:
        deadline = time.monotonic() + _LOCK_TIMEOUT
        while not _try_lock(lock.fileno(), fcntl.LOCK_EX):
            if time.monotonic() > deadline:
                raise InputError(
                    f"{directory} is in use by a run that is still training. Stop that run, or "
                    "wait until it ends."
                )
            time.sleep(0.05)
        for name in _FILES:
            remove_leftovers(directory / name)
        for folder in (NUMBERED, VIDEOS):
            remove_leftovers(directory / folder / f"{ANY_NUMBERED}.*")
        remove_leftovers(directory / REPLAY / "*")
        yield


def holds_run(directory: Path) -> bool:
    return any(os.path.exists(directory / name) for name in (CONFIG, LATEST))  # noqa: PTH110


def has_begun(directory: Path) -> bool:
    """Stricter than `holds_run`: a lone config.yaml may be the user's own file."""
    marked = any(os.path.exists(directory / name) for name in (_ID, LATEST))  # noqa: PTH110
    return marked and holds_run(directory)


def run_id(directory: Path, new: bool) -> str:
    """The id by which a restarted master recognizes its run on a parameter server."""
    path = directory / _ID
    if new or not path.exists():
        write_atomically(path, uuid.uuid4().hex.encode())
    return path.read_text(errors="replace").strip()


def discard(directory: Path) -> None:
    """Remove the files that a run writes, and the directory if it holds nothing else."""
    with suppress(OSError):
        for name in (*_FILES, _LOCK, _ID):
            (directory / name).unlink(missing_ok=True)
        for events in directory.glob(f"{EVENTS}*.{os.getpid()}"):
            events.unlink()
        shutil.rmtree(directory / REPLAY, ignore_errors=True)
        directory.rmdir()


def is_training(directory: Path) -> bool:
    try:
        with (directory / _LOCK).open() as lock:
            return not _try_lock(lock.fileno(), fcntl.LOCK_SH)
    except OSError:
        return False


def newest_run() -> Path | None:
    """The run under the `base` that was started or resumed last. It may be one of a sweep."""
    configs = [*base().glob(f"*/{CONFIG}"), *base().glob(f"*/*/{CONFIG}")]
    return max(configs, key=lambda path: path.stat().st_mtime_ns).parent if configs else None


def _try_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError:
        pass  # Some network file systems have no locks, and a run there goes without.
    return True
