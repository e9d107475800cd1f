"""The supervisor's job for each task, and the main function of a worker or a learner."""

import multiprocessing
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from typing import Any

import numpy as np

from asyncrl.algorithms.policy_set import PolicySet
from asyncrl.backend.devices import ComputeDevice, find_device
from asyncrl.backend.process import choose_onednn
from asyncrl.config.machine import usable_cores
from asyncrl.config.presets import AUTO
from asyncrl.config.settings import EnvSettings, Settings
from asyncrl.distributed.cluster import LEARNER, Task
from asyncrl.distributed.messages import Assignment
from asyncrl.distributed.ps_ops import StoreSpec
from asyncrl.distributed.queues import RolloutQueue
from asyncrl.distributed.rpc import UNGUARDED
from asyncrl.distributed.server import open_session, start_server
from asyncrl.envs.batch import EnvBatch
from asyncrl.envs.factory import Context, local_source, make_batch
from asyncrl.envs.portable.seeding import seed_globals
from asyncrl.envs.portable.sources import fold
from asyncrl.errors import InputError, RunError, broken
from asyncrl.learning.actor import Actor
from asyncrl.learning.batches import make_batch_sources
from asyncrl.learning.replica import Replica
from asyncrl.processes.heartbeat import Heartbeat
from asyncrl.processes.supervisor import FatalError, Job
from asyncrl.tasks.connection import Reassigned, RunConnection, RunOver, TaskContext
from asyncrl.tasks.learner import CentralLearner
from asyncrl.tasks.memory import check_memory
from asyncrl.tasks.ps import run_ps
from asyncrl.tasks.steering import SteeredBudget
from asyncrl.tasks.watching import TimeLimited, WorkerMonitor
from asyncrl.tasks.worker import CentralActor, Worker

NEEDS_ONEDNN = "needs oneDNN"
"""What a task returns if its supervisor has loaded TensorFlow with the wrong kernels."""
_MOST_WORKERS = 4096
_MOST_DEFAULT_THREADS = 4
_LONGEST_WAIT_TO_BUILD = 5.0


def jobs_for(context: TaskContext, tasks: list[Task]) -> list[Job]:
    # Building a simulator takes a core. If all workers built at once, all would finish last.
    cores = multiprocessing.get_context("fork").Semaphore(usable_cores())
    return [
        # A scheduler signals every process of a job at once, and the last save needs the `ps`.
        Job(str(x), f"asyncrl-ps{x.number}", partial(run_ps, context, x), terminable=False)
        if x.job == "ps"
        else Job(str(x), f"asyncrl-{x.job[0]}{x.number}", partial(_run, context, x, cores))
        for x in tasks
    ]


def task_rng(seed: int, task: Task, first_step: int, for_envs: bool = False) -> np.random.Generator:
    """A stream that no other task, seed or stretch of the run shares."""
    key = (2 if for_envs else int(task.job == "learner"), task.number, first_step)
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


def device_of(settings: Settings, task: Task) -> ComputeDevice:
    resources = settings.resources
    if task.job == "worker":
        device = find_device(
            task.job, resources.worker_device, resources.worker_threads, task.number
        )
    else:
        threads = min(usable_cores(), _MOST_DEFAULT_THREADS) if settings.convolutions else 1
        device = find_device(
            task.job, resources.learner_device, resources.learner_threads or threads
        )
    return device.in_bfloat16() if resources.bfloat16 else device


def _run(context: TaskContext, task: Task, cores: Any, heartbeat: Heartbeat) -> str | None:
    heartbeat.start()
    start_server(context.cluster, task, say=context.say)
    connection = RunConnection(context, task, heartbeat)
    try:
        assignment, step = connection.find_run()
        settings = assignment.settings
        _check_expectations(context, settings)
        if task == LEARNER and not settings.central:
            connection.stand_by()
        if settings.convolutions and choose_onednn(True):
            return NEEDS_ONEDNN
        if not context.cluster.is_managed:  # Otherwise the launcher has checked the whole machine.
            check_memory(settings, assignment.policies, assignment.frame_stack, [task], None)
        _train(connection, assignment, step, cores)
    except Reassigned:
        pass
    except InputError as error:
        connection.notify("refused", f"{task}: {error}")
        raise
    except (RunError, RunOver) as error:
        if isinstance(error, FatalError):
            connection.notify("fatal", f"{task}: {error}")
        connection.notify("left")
        if isinstance(error, RunError):
            raise
        if error.error is not None:
            raise RunError(error.error) from None
        return "ended"
    return None


def _train(connection: RunConnection, assignment: Assignment, step: int, cores: Any) -> None:
    task, settings = connection.task, assignment.settings
    resources = settings.resources.model_copy(update=connection.context.resources)
    device = device_of(settings.model_copy(update={"resources": resources}), task)
    policies, learns = (
        PolicySet(settings, assignment.policies),
        task == LEARNER or not settings.central,
    )
    replica = Replica(policies, task_rng(settings.seed, task, step), learns, device)
    spec = StoreSpec.of(policies, replica.networks)
    sources = make_batch_sources(replica, assignment.frame_stack) if learns else {}
    env_rng = task_rng(settings.seed_of_envs, task, step, for_envs=True)
    seed_globals(int(env_rng.integers(2**32)))

    def open_queue(generation: str) -> RolloutQueue:
        guard = UNGUARDED if task == LEARNER else connection.guard(spec.call_seconds)
        session = open_session(connection.context.cluster, LEARNER, [], spec.call_seconds, guard)
        # Every actor may have seen room at once, so the queue has one more place for each.
        return RolloutQueue(session, generation, settings.queue_size + _MOST_WORKERS)

    archive = connection.open_archive()
    loop: Worker | CentralActor | CentralLearner
    with ExitStack() as stack:
        if task == LEARNER:
            budget = SteeredBudget(replica, None, connection.commands)
            loop = CentralLearner(replica, sources, open_queue, archive)
        else:
            with ExitStack() as building, _as_fatal():
                if cores.acquire(timeout=_LONGEST_WAIT_TO_BUILD):
                    building.callback(cores.release)
                monitor = WorkerMonitor(connection, settings)
                building.enter_context(monitor.building())
                envs = stack.enter_context(closing(_build(task, assignment, env_rng, monitor)))
                budget = SteeredBudget(replica, envs, connection.commands)
                connection.notify("resetting")
                actor = Actor(task.number, replica, envs, env_rng)
                connection.notify("reset")
            connection.work = lambda: (actor.reported, monitor.steps - actor.reported)
            loop = Worker(actor, sources, archive) if learns else CentralActor(actor, open_queue)
        connection.train(spec, budget, _as_fatal()(loop.train))


def _build(task: Task, assignment: Assignment, rng: Any, monitor: WorkerMonitor) -> EnvBatch:
    settings = assignment.settings
    context, seed = Context(task.number, settings.workers), int(rng.integers(2**31))
    envs = make_batch(settings.env, settings.envs_per_worker, False, context, seed, monitor)
    if envs.policies != assignment.policies:
        envs.close()
        raise broken(settings.env.name, "its copies have different spaces")
    envs.restore_wrappers(assignment.wrapper_state)
    return TimeLimited(envs, monitor)


@contextmanager
def _as_fatal() -> Iterator[None]:
    """Every worker would meet a fault that asyncrl's checks find in an environment or gradient."""
    try:
        yield
    except RunError as error:
        raise FatalError(str(error)) from None


def _check_expectations(context: TaskContext, settings: Settings) -> None:
    """Every task may be given the master's flags, but not those of another run."""
    for flag, given in context.expected.items():
        actual = getattr(settings, flag).name
        if actual != given and not (
            _means(given, settings.env) if flag == "env" else given == AUTO
        ):
            raise InputError(
                f"this task was started with --{flag} {given}, but its cluster is training with "
                f"{actual}. The task belongs to another run."
            )


def _means(name: str, env: EnvSettings) -> bool:
    """Whether a user's spelling stands for this environment."""
    source = local_source(env.model_copy(update={"name": name}))
    return source.name == env.name if source else fold(env.name).startswith(fold(name))
