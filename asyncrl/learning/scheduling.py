"""How a learner that has its own optimizer makes its updates in less time than one by one.

Small updates are compiled, and many are made in one call. Large ones are all arithmetic, which XLA
does no faster. There a second thread makes the actor's updates beside those of the critics.
"""

import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from asyncrl.backend.calls import leaves
from asyncrl.learning.compiled import NORM, CompiledUpdates
from asyncrl.networks.local import LocalNetworks
from asyncrl.rl.trajectory import Named, Trajectory

_LARGE = 5_000_000
"""The weights of a group times the rows of its batch."""
_MOST_COMPILED = 8
"""For each group. A callback may keep changing a loss, and each change would be compiled."""
_MOST_BEHIND = 4


class Kind(NamedTuple):
    """Updates of one kind have the same graph."""

    policy: str
    group: str
    fresh: bool
    """New and replayed trajectories may differ in width."""
    revision: int


class Done(NamedTuple):
    """Consecutive updates of one kind."""

    kind: Kind
    norms: list[float]
    rates: list[float]
    results: Named
    """Those of the last update."""


class InTurn:
    """Makes each update when it is given."""

    def __init__(self, networks: LocalNetworks, graph: Callable[..., Named]) -> None:
        """`graph` takes a `Kind`, the data and the learning rate."""
        self._networks, self._graph = networks, graph
        self._traced = cache(lambda kind: networks.trace(partial(graph, kind)))

    def submit(self, kind: Kind, data: Any, rate: float, progress: float) -> Iterator[Done]:
        """Gives the updates that have been made since the last call."""
        yield self._make(kind, data, rate)

    def finish(self) -> Iterator[Done]:
        """Make any updates that are still waiting."""
        return iter(())

    def _make(self, kind: Kind, data: Any, rate: float) -> Done:
        results = self._traced(kind)(data, np.array(rate))
        return Done(kind, [float(results[NORM])], [rate], results)


class Accelerated(InTurn):
    def __init__(
        self,
        networks: LocalNetworks,
        graph: Callable[..., Named],
        weights: dict[tuple[str, str], int],
        beside: set[tuple[str, str]],
    ) -> None:
        """Both are by policy and group. The groups `beside` may be updated in the second thread."""
        super().__init__(networks, graph)
        self._weights, self._beside = weights, beside
        self._compiled: dict[tuple[Any, ...], CompiledUpdates] = {}
        self._waiting: tuple[Kind, CompiledUpdates] | None = None
        self._thread, self._running = ThreadPoolExecutor(1), deque[Future[Done]]()
        self._built: set[Kind] = set()

    def submit(self, kind: Kind, data: Any, rate: float, progress: float) -> Iterator[Done]:
        arrays, compiled = leaves([data], []), None
        rows = max(len(x) if x.ndim else 1 for x in arrays)
        is_large = self._weights[kind[:2]] * rows > _LARGE
        if not (is_large or isinstance(data, Trajectory)):  # A trajectory's shapes keep changing.
            compiled = self._compiled_for(kind, data, arrays)
        if self._waiting is not None and self._waiting[1] is not compiled:
            yield from self._run_compiled()
        if compiled is not None and compiled.is_faster:
            self._waiting = (kind, compiled)
            if not compiled.append(arrays, rate):
                yield from self._run_compiled()
        elif is_large and kind[:2] in self._beside and kind in self._built:
            self._running.append(self._thread.submit(self._make, kind, data, rate))
            if len(self._running) > _MOST_BEHIND:
                yield self._running.popleft().result()
        else:
            began, done = time.perf_counter(), self._make(kind, data, rate)
            self._built.add(kind)  # Two threads cannot add to the graph at once.
            if compiled is not None:
                compiled.note(data, done.results, time.perf_counter() - began, progress)
            yield done

    def finish(self) -> Iterator[Done]:
        yield from self._run_compiled()
        while self._running:
            yield self._running.popleft().result()

    def _compiled_for(
        self, kind: Kind, data: Any, arrays: list[np.ndarray]
    ) -> CompiledUpdates | None:
        key = (kind, *(x.shape for x in arrays))
        if key not in self._compiled and len(self._compiled) < _MOST_COMPILED * len(self._weights):
            self._compiled[key] = CompiledUpdates(self._networks, partial(self._graph, kind), data)
        return self._compiled.get(key)

    def _run_compiled(self) -> Iterator[Done]:
        if self._waiting is not None:
            (kind, compiled), self._waiting = self._waiting, None
            yield Done(kind, *compiled.run())
