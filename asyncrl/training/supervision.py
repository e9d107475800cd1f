"""Starting one machine's cluster, and watching over its processes."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from asyncrl.backend.framework import tf
from asyncrl.config.resolve import usable_cores
from asyncrl.distributed.cluster import PS, Cluster, Task, local_cluster
from asyncrl.distributed.server import start_server
from asyncrl.errors import RunError
from asyncrl.training.display import Display
from asyncrl.training.plan import Plan
from asyncrl.training.processes import Child, Turns, end_all
from asyncrl.training.signals import StopSignals
from asyncrl.training.worker import run_worker

Result = TypeVar("Result")

_PS_PATIENCE = 30.0
_TURN_PATIENCE = 5.0


class Supervisor:
    def __init__(self, cluster: Cluster, ps: Child, workers: list[Child], display: Display) -> None:
        self.cluster = cluster
        self.lost: set[int] = set()
        """The workers that have crashed."""
        self._ps = ps
        self._workers = workers
        self._display = display
        self._crashes_shown: set[str] = set()

    @property
    def alive(self) -> int:
        return len(self._workers) - len(self.lost)

    def has_ended(self, worker: int) -> bool:
        return self._workers[worker].poll() is not None

    def check_workers(self) -> None:
        """Report new crashes. Raises if training cannot go on."""
        for number, child in enumerate(self._workers):
            ending = child.poll()
            if number in self.lost or ending is None or not (ending.error or ending.crash):
                continue
            self._check_ps()  # Its death makes every worker crash, and is the thing to report.
            self.lost.add(number)
            child.kill()
            if ending.crash is None:
                raise RunError(f"worker {number}: {ending.error}")
            self._display.warn(
                f"worker {number} crashed ({self.alive} left): {self._once(ending.crash)}"
            )
        if not self.alive:
            raise RunError("no worker is left.")

    def _once(self, crash: str) -> str:
        """A traceback the first time that its place fails, and only its message after that."""
        place, _, message = crash.rpartition("\n")
        if not place or place in self._crashes_shown:
            return message
        self._crashes_shown.add(place)
        return f"\n{crash}"

    def ask_ps(self, call: Callable[..., Result], *arguments: Any) -> Result:
        """Make a call to the store, under a watchdog: TensorFlow's timeouts miss some waits."""
        self._check_ps()
        answer: Future[Result] = Future()
        answered = threading.Event()

        def ask() -> None:
            try:
                answer.set_result(call(*arguments))
            except Exception as error:
                answer.set_exception(error)
            answered.set()

        threading.Thread(target=ask, daemon=True).start()
        # Counted in slices, so that time spent suspended does not count.
        for _ in range(round(_PS_PATIENCE / 0.1)):
            if answered.wait(0.1):
                break
            self._check_ps()
        else:
            raise PsLost(f"the parameter server has not answered for {_PS_PATIENCE:g} s.")
        try:
            return answer.result()
        except tf.errors.OpError as error:
            time.sleep(0.2)  # A dying process closes its sockets before it can be reaped.
            self._check_ps()
            raise PsLost(f"the parameter server failed: {error.message.splitlines()[0]}") from None

    def _check_ps(self) -> None:
        death = self._ps.death()
        if death is not None:
            raise PsLost(f"the parameter server is gone: {death}.")


class PsLost(RunError):
    """The shared state is out of reach, so nothing more can be saved."""


@contextmanager
def supervised_cluster(plan: Plan, display: Display, signals: StopSignals) -> Iterator[Supervisor]:
    """Fork the parameter server and the workers. This process must not have used TensorFlow."""
    children: list[Child] = []
    with local_cluster(plan.settings.workers) as cluster:
        previous = signal.signal(signal.SIGTSTP, partial(_suspend, children))
        try:
            children.append(
                Child("asyncrl-ps", partial(_serve, cluster, plan.confined), stays=True)
            )
            signals.result_of(children[0], "starting the parameter server", _PS_PATIENCE)
            # Building a simulator takes a core, so all of them at once would all finish last.
            turns = Turns(usable_cores(), _TURN_PATIENCE)
            for number in range(plan.settings.workers):
                work = partial(run_worker, plan, cluster, Task("worker", number), turns)
                children.append(Child(f"asyncrl-w{number}", work))
            yield Supervisor(cluster, children[0], children[1:], display)
        finally:
            signal.signal(signal.SIGTSTP, previous)
            end_all(children)


def _serve(cluster: Cluster, confined: bool) -> None:
    start_server(cluster, PS, confined)


def _suspend(children: list[Child], *_: Any) -> None:
    """Pass Ctrl-Z on, since the terminal only signals the master's process group."""
    for child in children:
        child.send_signal(signal.SIGSTOP)
    os.kill(os.getpid(), signal.SIGSTOP)
    for child in children:
        child.send_signal(signal.SIGCONT)
