"""A launch with `--debug`, in which the master and one worker take turns in the calling thread."""

import math
import os
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from asyncrl.algorithms.policy_set import PolicySet
from asyncrl.backend.framework import keras
from asyncrl.config.presets import Layer
from asyncrl.config.settings import Settings
from asyncrl.distributed.cluster import Cluster, Task
from asyncrl.distributed.messages import Command, Notice, Report
from asyncrl.distributed.ps_client import ParameterStore
from asyncrl.distributed.ps_ops import StoreSpec
from asyncrl.distributed.rpc import LocalSession
from asyncrl.envs.factory import ALONE, make_batch
from asyncrl.envs.inspection.pairs import try_in_one_worker
from asyncrl.envs.inspection.random_play import RandomPlay, play_randomly
from asyncrl.envs.portable.seeding import seed_globals
from asyncrl.errors import InputError
from asyncrl.imports import keeping_directory
from asyncrl.launch.control import Callback, Callbacks, Control
from asyncrl.launch.local import Launch
from asyncrl.launch.preflight import Probe
from asyncrl.launch.request import Request
from asyncrl.learning.actor import Actor
from asyncrl.learning.archiving import Archive
from asyncrl.learning.batches import make_batch_sources
from asyncrl.learning.replica import Replica
from asyncrl.learning.state import SharedState, Status
from asyncrl.master.checkpoints import Checkpoints
from asyncrl.master.display import Listener, Topic
from asyncrl.master.evaluation import Evaluator
from asyncrl.master.liveness import Liveness
from asyncrl.master.master import Master, Pace
from asyncrl.master.plan import Plan, Run
from asyncrl.master.writer import RunWriter
from asyncrl.networks.eager import EagerNetworks
from asyncrl.networks.local import LocalNetworks
from asyncrl.processes.heartbeat import Heartbeat
from asyncrl.processes.signals import StopSignals
from asyncrl.processes.supervisor import Event, Job
from asyncrl.runs.checkpoint import Checkpoint
from asyncrl.tasks.main import device_of, task_rng
from asyncrl.tasks.steering import SteeredBudget
from asyncrl.tasks.worker import Worker

_WORKER = Task("worker", 0)


class DebugLaunch(Launch):
    def __init__(self, request: Request) -> None:
        super().__init__(request)
        if request.hosts or request.cluster or request.task or request.listen:
            raise InputError(
                "--debug runs in one process, so it takes no --hosts, --listen or --cluster."
            )

    def constrain(self, given: Layer) -> Layer:
        """Breakpoints would not work in a copy that has its own process."""
        alone = {"env": {"isolate": None}, "envs_per_worker": 1}
        return {"workers": 1} | (alone if given.get("env", {}).get("isolate") else {})

    def tasks_here(self, settings: Settings) -> list[Task]:
        return [Task("learner", 0)] * settings.central + [_WORKER]

    def open_probe(self) -> Probe:
        return _InlineProbe(_NoSignals())

    def train(self, plan: Plan, run_id: str, writer: RunWriter, signals: StopSignals) -> Run:
        settings = plan.settings
        with ExitStack() as stack:
            worker = _InlineWorker(plan, writer.replay, stack)
            replica = worker.replica
            checkpoints = Checkpoints(plan, writer, replica.policies, replica.networks)
            evaluator = None
            if settings.evaluation.every:
                evaluator = Evaluator(_InlineJobs(), settings, checkpoints)
            alone = settings.model_copy(update={"topology": "workers"})
            liveness = Liveness(Cluster({"worker": [""]}, run_id), [], alone, writer, False)
            servers: Any = worker
            master = Master(plan, servers, liveness, checkpoints, evaluator, signals, worker)
            return master.conclude(master.train())


class _InlineWorker(Pace):
    """It works while the master would wait, and its store stands in for the parameter servers.

    It also learns in the central topology, from the same batches that a learner would get.
    """

    longest_tick = math.inf

    def __init__(self, plan: Plan, archive: Archive | None, stack: ExitStack) -> None:
        settings, step = plan.settings, plan.start.steps
        self._commands: list[Command] = []
        self._directory = Path.cwd()
        with self._in_its_directory():
            keras.utils.set_random_seed(settings.seed % 2**32)
            policies = PolicySet(settings, plan.problem.policies)
            kind = EagerNetworks if settings.agent_imports() else LocalNetworks
            rng, device = task_rng(settings.seed, _WORKER, step), device_of(settings, _WORKER)
            self.replica = replica = Replica(policies, rng, True, device, kind)
            spec = StoreSpec.of(policies, replica.networks)
            self._store = ParameterStore(LocalSession(), [""], "debug", spec)
            env_rng = task_rng(settings.seed_of_envs, _WORKER, step, for_envs=True)
            seed_globals(int(env_rng.integers(2**32)))
            seed = int(env_rng.integers(2**31))
            envs = make_batch(settings.env, settings.envs_per_worker, False, ALONE, seed)
            stack.callback(self._in_its_directory()(envs.close))
            envs.restore_wrappers(plan.start.wrapper_state)
            self._budget = SteeredBudget(replica, envs, lambda start: self._commands[start:])
            sources = make_batch_sources(replica, plan.problem.frame_stack)
            self._worker = Worker(Actor(0, replica, envs, env_rng), sources, archive, False)
        self._rounds: Iterator[None] = iter(())

    def wait(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        with self._in_its_directory():
            for _ in self._rounds:
                if time.monotonic() > deadline:
                    return
        self._rounds = self._worker.rounds(self._store, self._budget)

    def take_over(self, step: int, keep: Any) -> None:
        pass

    def restore(self, state: SharedState) -> Status:
        return self._store.restore(state)

    def take_messages(self, step: int) -> tuple[list[Report], list[Notice]]:
        return self._store.take_reports(), []

    def pass_on(self, commands: list[Command]) -> None:
        self._commands += commands

    def heartbeat(self, seconds: float, stop: bool) -> Status:
        return self._store.heartbeat(seconds, stop, len(self._commands))

    def snapshot(self) -> SharedState:
        return self._store.snapshot()

    @contextmanager
    def _in_its_directory(self) -> Iterator[None]:
        """The environment may change the working directory, and the master must not notice."""
        with keeping_directory():
            os.chdir(self._directory)
            try:
                yield
            finally:
                self._directory = Path.cwd()


class _NoSignals(StopSignals):
    """Ctrl-C stays an exception, which a debugger needs, and nothing runs in a child."""

    def __init__(self) -> None:
        self.received = None

    def call_in_child(self, function: Callable[[], Any], *_: Any, **__: Any) -> Any:
        with keeping_directory():
            return function()


class _InlineProbe(Probe):
    can_isolate = False

    def play_randomly(self, settings: Settings, at_any_cost: bool = False) -> RandomPlay | None:
        with keeping_directory():
            return play_randomly(settings.env, ALONE) if at_any_cost else None

    def fit_copies(self, settings: Settings, workers_here: int) -> tuple[Layer, str]:
        with keeping_directory():
            is_alone = settings.envs_per_worker == 1
            why = "" if is_alone else try_in_one_worker(settings.env, 1, OSError)
        return {"envs_per_worker": 1} if why else {}, why


class _InlineJobs:
    is_gone = False

    def __init__(self) -> None:
        self._done: list[Event] = []

    def submit(self, job: Job) -> None:
        self._done.append(Event("done", [job.name], detail=job.run(Heartbeat())))

    def poll(self) -> list[Event]:
        done, self._done = self._done, []
        return done


class InlineCallbacks(Listener):
    """Calls a script's callbacks each time that the master asks for their commands."""

    def __init__(self, functions: Mapping[Topic, Callback]) -> None:
        self.topics, self._functions = frozenset(functions), functions
        self._unread: deque[tuple[Topic, list[dict[str, Any]]]] = deque()
        self._commands: list[Command] = []

    def begin(self, settings: Settings) -> None:
        control = Control(settings, self._commands.append, lambda: self._checkpoint())
        self._callbacks = Callbacks(self._functions, control)

    def tell(self, topic: Topic, items: list[dict[str, Any]]) -> None:
        if topic in self.topics:
            self._unread.append((topic, items))

    def take_commands(self, checkpoint: Callable[[], Checkpoint]) -> list[Command]:
        self._checkpoint: Callable[[], Checkpoint] = checkpoint
        self.finish()
        commands, self._commands[:] = list(self._commands), []
        return commands

    def finish(self) -> None:
        while self._unread:
            self._callbacks.call(*self._unread.popleft())
