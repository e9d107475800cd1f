"""Opening the parameter store and the experience queue that fit a run."""

from contextlib import AbstractContextManager
from typing import Any

from asyncrl.algorithms.lineup import Lineup
from asyncrl.distributed.cluster import LEARNER, Cluster, Task
from asyncrl.distributed.conveyor import Conveyor
from asyncrl.distributed.remote import UNGUARDED, Remote
from asyncrl.distributed.server import open_session
from asyncrl.distributed.store import ParameterStore
from asyncrl.networks.local import LocalNetworks

_LATENCY_SECONDS = 15.0
_SLOWEST_WEIGHTS_A_SECOND = 100_000


class Stores:
    def __init__(self, cluster: Cluster, lineup: Lineup, networks: LocalNetworks) -> None:
        self._cluster = cluster
        self._lineup = lineup
        self._sizes = {group: layout.size for group, layout in networks.layouts.items()}
        self.call_seconds = _LATENCY_SECONDS + sum(self._sizes.values()) / _SLOWEST_WEIGHTS_A_SECOND
        """A call that takes longer has failed."""

    def open(
        self, through: Task, epoch: str, guard: AbstractContextManager[Any] = UNGUARDED
    ) -> ParameterStore:
        """In a session on `through`'s server: a worker's own, or for the master a `ps`'s."""
        servers, lineup = self._cluster.tasks("ps"), self._lineup
        return ParameterStore(
            Remote(open_session(self._cluster, through, servers, self.call_seconds), guard),
            [task.device for task in servers],
            epoch,
            self._sizes,
            lineup.targets,
            lineup.settings.optimizer,
            lineup.normalizers.size,
        )

    def open_conveyor(self, epoch: str, guard: AbstractContextManager[Any] = UNGUARDED) -> Conveyor:
        """Every actor may have seen room at once, so the queue has a place more for each."""
        settings = self._lineup.settings
        session = open_session(self._cluster, LEARNER, [], self.call_seconds)
        return Conveyor(Remote(session, guard), epoch, settings.queue_size + settings.workers)
