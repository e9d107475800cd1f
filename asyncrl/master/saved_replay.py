"""The master's keeping of a saved replay: opening it for a run, and serving it to the tasks."""

import itertools
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from asyncrl import timeouts
from asyncrl.config.units import format_bytes
from asyncrl.distributed.archive import serve_once
from asyncrl.distributed.cluster import PS, Cluster
from asyncrl.distributed.rendezvous import Rendezvous
from asyncrl.distributed.rpc import Unreachable
from asyncrl.envs.policies import agents_in
from asyncrl.errors import InputError
from asyncrl.master.plan import Plan
from asyncrl.master.writer import RunWriter, SaveFailed
from asyncrl.runs import directory
from asyncrl.runs.comparison import replay_still_holds
from asyncrl.runs.replay_files import ReplayFiles

_NEARLY_ALL = 0.97
_ATTENTIVE_SECONDS = 2.0
"""A task that has asked for saved steps is likely to ask for more within this time."""


@contextmanager
def keeping_replay(plan: Plan, writer: RunWriter) -> Iterator[None]:
    """Gives the writer its `replay`, if the run saves one, and tells the user what that holds."""
    if writer.run is not None:
        _open(plan, writer, writer.run / directory.REPLAY)
    yield
    writer.show_warnings()
    if (files := writer.replay) is not None and files.steps:
        size = format_bytes(files.size)
        writer.display.note(f"The replay's {files.steps:,} steps take {size} in {files.folder}")


def _open(plan: Plan, writer: RunWriter, folder: Path) -> None:
    settings, restored = plan.settings, plan.restored
    is_outdated = restored is not None and not replay_still_holds(restored.settings, settings)
    if is_outdated and folder.exists():
        kept = _set_aside(folder, plan.start.steps)
        writer.display.warn(
            f"the saved replay is not used, because its steps were taken with other settings. "
            f"It is kept as {kept}"
        )
    if not settings.saves_replay:
        return
    tasks = 1 if settings.central else settings.workers
    writer.replay = files = ReplayFiles(folder, settings.replay.capacity, tasks, writer.warn_later)
    writer.show_warnings()
    if files.steps:
        writer.display.note(f"Refilling the replay with {files.steps:,} saved steps.")
    if restored is not None and not is_outdated:
        before = restored.settings
        rollout = before.envs_per_worker * agents_in(restored.policies) * before.algo.rollout_length
        under_way = (before.workers + before.queue_size) * rollout
        expected = min(plan.start.steps, before.replay.capacity, settings.replay.capacity)
        if before.saves_replay and files.steps < _NEARLY_ALL * expected - under_way:
            writer.display.warn(
                f"{folder} holds {files.steps:,} of the last {expected:,} steps. The others are "
                "missing, so new steps take their place."
            )


def _set_aside(folder: Path, step: int) -> Path:
    names = (f"{folder.name}.{directory.numbered(step)}{'+' * n}" for n in itertools.count())
    kept = next(path for path in map(folder.with_name, names) if not path.exists())
    try:
        return folder.rename(kept)
    except OSError as error:
        raise SaveFailed(f"cannot rename {folder}: {error.strerror}.") from None


@contextmanager
def serving(files: ReplayFiles | None, cluster: Cluster, run_id: str) -> Iterator[None]:
    """In a thread, so that a slow disk holds nothing up. At the end it stores what is left."""
    if files is None:
        yield
        return
    is_over, server = threading.Event(), Rendezvous(cluster, PS, seconds=timeouts.LONG_TRANSFER)

    def serve() -> None:
        answered_at, is_last = 0.0, False
        while not is_last:
            is_asked = time.monotonic() - answered_at < _ATTENTIVE_SECONDS
            is_last = is_over.wait(0.01 if is_asked else timeouts.REPORT)
            with suppress(Unreachable, InputError):  # The master's own calls meet these too.
                if serve_once(server, run_id, files):
                    answered_at = time.monotonic()

    thread = threading.Thread(target=serve, daemon=True)
    thread.start()
    try:
        yield
    finally:
        is_over.set()
        thread.join(timeouts.SHUTDOWN)
