"""A task's side of a saved replay: it sends each rollout once, and takes its share back."""

import logging
import time
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, Protocol

import zstandard

from asyncrl.algorithms.policy_set import PolicySet
from asyncrl.learning.batches import BatchSource, Replayed
from asyncrl.learning.replica import Replica
from asyncrl.replay.refill import Refill
from asyncrl.rl.serialization import deserialize, serialize
from asyncrl.rl.trajectory import Named, Rollout, Trajectory
from asyncrl.runs.replay_records import Record, records_in

_SECONDS_BETWEEN_WRITES, _MOST_UNSENT_BYTES = 1.0, 2_000_000
_FEWEST_IN_A_RUN = 4
"""Of the rollouts that are put back together. A sequence with a burn-in spans two."""


class Archive(Protocol):
    """`ReplayFiles`, here or at the master."""

    def write(self, data: bytes) -> None: ...

    def read(self, task: int, start: int) -> tuple[bytes, int | None]: ...


class Archiver:
    """Without an archive, or without a replay, it does nothing. Any call may be made again."""

    def __init__(
        self,
        replica: Replica,
        sources: Mapping[str, BatchSource],
        archive: Archive | None = None,
        task: int = 0,
    ) -> None:
        self._replica, self._task, policies = replica, task, replica.policies
        self._archive = archive if policies.settings.saves_replay else None
        self._sources = {name: x for name, x in sources.items() if isinstance(x, Replayed)}
        self._restorer = _Restorer(policies, self._sources) if self._archive else None
        self._next: int | None = 0
        self._compress = zstandard.ZstdCompressor(level=1).compress
        self._unsent = bytearray()
        self._sent_at = self._priorities_at = time.monotonic()

    def restore(self) -> None:
        """Call it before the first rollout is learned from."""
        while self._archive and self._restorer and self._next is not None:
            data, self._next = self._archive.read(self._task, self._next)
            for record in records_in(data):
                self._restorer.add(record)
            if self._next is None:
                self._restorer.finish()

    def add(self, rollouts: list[Rollout]) -> None:
        if self._archive is None:
            return
        content = {x.policy: _by_column(x.trajectory)._asdict() for x in rollouts}
        first, steps = rollouts[0], sum(x.trajectory.valid.size for x in rollouts)
        body = self._compress(serialize(content))
        self._unsent += Record(first.worker, first.serial, steps, body).to_bytes()
        is_late = time.monotonic() - self._sent_at > _SECONDS_BETWEEN_WRITES
        if is_late or len(self._unsent) > _MOST_UNSENT_BYTES:
            self.flush(time.monotonic() - self._priorities_at > self._replica.settings.save_every)
        self._replica.timings.lap("save")

    def flush(self, with_priorities: bool = True) -> None:
        if self._archive is None:
            return
        if self._unsent:
            self._archive.write(bytes(self._unsent))
        self._unsent, self._sent_at = bytearray(), time.monotonic()
        if with_priorities:
            self._priorities_at = time.monotonic()
            each = {name: source.priorities() for name, source in self._sources.items()}
            if known := {name: x for name, x in each.items() if x}:
                body = self._compress(serialize(known))
                self._archive.write(Record(self._task, 0, 0, body).to_bytes())


def _by_column(trajectory: Trajectory) -> Trajectory:
    """Swaps the first two axes of the observations. Those of one environment compress well."""
    swapped = {name: x.swapaxes(0, 1) for name, x in trajectory.observations.items()}
    return trajectory._replace(observations=swapped)


class _Restorer:
    """It gathers each worker's consecutive records, and unpacks only one such run at a time."""

    def __init__(self, policies: PolicySet, sources: dict[str, Replayed]) -> None:
        self._policies, self._sources = policies, sources
        self._refills: dict[str, Refill] = {}
        self._runs: dict[int, list[Record]] = defaultdict(list)
        self._priorities: list[dict[str, Named]] = []
        self._has_complained = False

    def add(self, record: Record) -> None:
        if not self._refills:
            widths = {name: spaces.width for name, spaces in self._policies.spaces.items()}
            self._refills = {k: x.begin_refill(widths[k]) for k, x in self._sources.items()}
        if not record.steps:
            self._priorities += filter(None, [self._unpack(record)])
            return
        run, rows = self._runs[record.source], next(iter(self._refills.values())).run_length
        most = max(_FEWEST_IN_A_RUN, rows // self._policies.settings.algo.rollout_length)
        if run and (len(run) == most or record.serial != run[-1].serial + 1):
            self._put_back(run)
        run.append(record)

    def finish(self) -> None:
        for run in filter(None, self._runs.values()):
            self._put_back(run)
        for name, refill in self._refills.items():
            self._sources[name].end_refill(refill, [x[name] for x in self._priorities if name in x])
        self._priorities = []

    def _put_back(self, run: list[Record]) -> None:
        contents = list(map(self._unpack, run))
        for name, refill in self._refills.items() if all(contents) else ():
            rollouts = [
                Rollout(content[name], name, record.source, record.serial, 0, 0)
                for record, content in zip(run, contents, strict=True)
            ]
            refill.add(rollouts)
        run.clear()

    def _unpack(self, record: Record) -> dict[str, Any]:
        """Empty if the record is sound, but does not belong to this run."""
        try:
            content = deserialize(zstandard.decompress(record.body))
            if not record.steps:
                return content
            return {name: self._checked(name, content[name]) for name in self._sources}
        except (zstandard.ZstdError, ValueError, TypeError, KeyError):
            if not self._has_complained:
                self._has_complained = True
                logging.getLogger("asyncrl").warning(
                    "warning: some saved steps do not fit this run's replay, and are left out."
                )
            return {}

    def _checked(self, policy: str, fields: dict[str, Any]) -> Trajectory:
        steps, spaces = _by_column(Trajectory(**fields)), self._policies.spaces[policy]
        found = steps.observations | {"": steps.actions}
        wanted = spaces.allocate(0, 0) | {"": spaces.actions.allocate(0, 0)}
        forms = [
            {k: (x.shape[2:], x.dtype) for k, x in arrays.items()} for arrays in (found, wanted)
        ]
        if forms[0] != forms[1] or len(steps.rewards) > self._refills[policy].rows:
            raise ValueError("its arrays differ")
        return steps
