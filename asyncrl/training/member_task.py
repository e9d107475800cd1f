"""The life of a worker or a learner: it learns its settings from the master, and trains."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np

from asyncrl.algorithms.lineup import Lineup
from asyncrl.backend.devices import Seat, find_seat
from asyncrl.config.machine import usable_cores
from asyncrl.config.presets import AUTO
from asyncrl.config.settings import EnvSettings, Settings
from asyncrl.distributed.cluster import LEARNER, Task
from asyncrl.distributed.server import start_server
from asyncrl.envs.batch import BatchWrapper, EnvBatch, Step
from asyncrl.envs.factory import Context, local_source, make_batch
from asyncrl.envs.portable.seeding import seed_globals
from asyncrl.envs.portable.sources import fold
from asyncrl.errors import InputError, RunError
from asyncrl.networks.local import LocalNetworks
from asyncrl.training.assignment import Assignment
from asyncrl.training.central import CentralActor, CentralLearner
from asyncrl.training.explorer import Explorer
from asyncrl.training.kit import make_kit
from asyncrl.training.membership import Membership, Reassigned, RunOver
from asyncrl.training.memory import check_memory
from asyncrl.training.processes import Turns
from asyncrl.training.stores import Stores
from asyncrl.training.supervision.pulse import BUILDING, STEPPING, Limit, Pulse
from asyncrl.training.supervision.site import Fatal, Kind, Site
from asyncrl.training.worker import Worker, task_rng

_MOST_DEFAULT_THREADS = 4


def run_member(site: Site, task: Task, pulse: Pulse, turns: Turns) -> Kind | None:
    pulse.start()
    start_server(site.cluster, task, say=site.say)
    member = Membership(site, task, pulse)
    try:
        assignment, step = member.find_run()
        settings = assignment.settings
        _check_expectations(site, settings)
        if task == LEARNER and not settings.central:
            member.stand_by()
        if settings.convolutions and not site.convolutions:
            return "convolutions"
        if site.cluster.launch_id is None:  # Else its launcher has checked for the whole machine.
            check_memory(settings, assignment.policies, assignment.frame_stack, [task], None)
        _work(site, task, assignment, step, member, pulse, turns)
    except Reassigned:
        pass
    except Fatal as error:
        with suppress(RunError, InputError, RunOver):
            member.report_fatal(f"{task}: {error}")
        member.tell(left=True)
        raise
    except RunError:
        member.tell(left=True)
        raise
    except InputError as error:
        member.tell(refused=f"{task}: {error}")
        raise
    except RunOver as over:
        member.tell(left=True)
        if over.error is not None:
            raise RunError(over.error) from None
        return "done"
    return None


def seat_of(settings: Settings, task: Task) -> Seat:
    resources = settings.resources
    if task.job == "worker":
        seat = find_seat(task.job, resources.worker_device, resources.worker_threads, task.number)
    else:
        threads = min(usable_cores(), _MOST_DEFAULT_THREADS) if settings.convolutions else 1
        seat = find_seat(task.job, resources.learner_device, resources.learner_threads or threads)
    return seat.in_bfloat16() if resources.bfloat16 else seat


def _work(
    site: Site,
    task: Task,
    assignment: Assignment,
    step: int,
    member: Membership,
    pulse: Pulse,
    turns: Turns,
) -> None:
    settings = assignment.settings
    lineup = Lineup(settings, assignment.policies)
    rng = task_rng(settings.seed, task, step)
    targets = lineup.targets if task == LEARNER or not settings.central else {}
    resources = settings.resources.model_copy(update=site.resources)
    seat = seat_of(settings.model_copy(update={"resources": resources}), task)
    networks = LocalNetworks(lineup.build, targets, seat, int(rng.integers(2**31)))
    stores = Stores(site.cluster, lineup, networks)
    kit = make_kit(lineup, networks, rng, assignment.frame_stack)
    env_rng = task_rng(settings.seed_of_envs, task, step, for_envs=True)
    seed_globals(int(env_rng.integers(2**32)))

    def on_progress() -> None:
        pulse.beat()
        member.raise_if_over()

    role: Worker | CentralActor | CentralLearner
    with ExitStack() as stack:
        if task == LEARNER:
            role = CentralLearner(kit, stores.open_conveyor)
        else:
            with turns.take(), pulse.limit(BUILDING, settings.stall_timeout), _ending_the_run():
                context, seed = Context(task.number, settings.workers), int(env_rng.integers(2**31))
                envs = make_batch(settings.env, settings.envs_per_worker, False, context, seed)
                watched = Watched(envs, pulse.limit(STEPPING, settings.hang_timeout), on_progress)
                stack.enter_context(closing(watched))
                if envs.policies != assignment.policies:
                    raise RunError(
                        f"environment {settings.env.name}: its copies differ in their spaces."
                    )
                envs.restore_wrappers(assignment.start.wrapper_state)
                member.tell(resetting=True)
                explorer = Explorer(task.number, kit, watched, env_rng)
                member.tell(resetting=False)
            if settings.central:
                connect = partial(stores.open_conveyor, guard=member.guard(stores))
                role = CentralActor(explorer, kit, connect)
            else:
                role = Worker(explorer, kit)
        member.take_part(stores, _ending_the_run()(role.train))


@contextmanager
def _ending_the_run() -> Iterator[None]:
    """What asyncrl's own checks find in an environment or a gradient, any worker would."""
    try:
        yield
    except RunError as error:
        raise Fatal(str(error)) from None


def _check_expectations(site: Site, settings: Settings) -> None:
    """Every task may be given the master's flags, but not those of another run."""
    for flag, given in site.expected.items():
        actual = getattr(settings, flag).name
        if actual != given and not (
            _means(given, settings.env) if flag == "env" else given == AUTO
        ):
            raise InputError(
                f"this task was started with --{flag} {given}, but its cluster is training with "
                f"{actual}: it belongs to another run."
            )


def _means(name: str, env: EnvSettings) -> bool:
    """Whether a user's spelling stands for this environment."""
    source = local_source(env.model_copy(update={"name": name}))
    return source.name == env.name if source else fold(env.name).startswith(fold(name))


class Watched(BatchWrapper):
    """A batch whose steps have a time limit, which each copy's progress renews."""

    def __init__(self, envs: EnvBatch, limit: Limit, on_progress: Callable[[], None]) -> None:
        super().__init__(envs)
        self._limit = limit
        envs.on_progress = on_progress

    def step(self, actions: dict[str, np.ndarray]) -> dict[str, Step]:
        with self._limit:
            return self.inner.step(actions)

    def wrapper_state(self) -> dict[str, Any]:
        with self._limit:
            return self.inner.wrapper_state()

    def close(self) -> None:
        with self._limit:
            self.inner.close()
