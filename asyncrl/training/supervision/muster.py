"""Starting the tasks that a master's command runs beside the master."""

import signal
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial

from asyncrl.backend.process import preload_tensorflow
from asyncrl.config.settings import Settings
from asyncrl.distributed.cluster import Task, local_cluster
from asyncrl.training.display import Display
from asyncrl.training.plan import Plan
from asyncrl.training.processes import Child, pass_on_suspension
from asyncrl.training.signals import StopSignals
from asyncrl.training.supervision.crew import Crew
from asyncrl.training.supervision.examiner import Examiner
from asyncrl.training.supervision.hosts import keep_host
from asyncrl.training.supervision.keeper import Keeper, close_all
from asyncrl.training.supervision.site import Site


@contextmanager
def muster(plan: Plan, display: Display, signals: StopSignals) -> Iterator[Crew]:
    """It also imports TensorFlow, which this process must not have used before."""
    placement, settings = plan.placement, plan.settings
    tasks, cluster = placement.tasks_here(settings), placement.cluster
    keepers: list[Keeper] = []
    examiner = None

    def children() -> list[Child]:
        return [kept.child for kept in (*keepers, examiner) if kept is not None]

    with ExitStack() as stack:
        if cluster is None:
            counts = (placement.ps_tasks, settings.workers, int(settings.central))
            cluster = stack.enter_context(local_cluster(*counts))
        convolutions, wait_timeout = settings.convolutions, settings.wait_timeout
        site = Site(cluster, tasks, convolutions, wait_timeout, beside_master=True)
        site = replace(site, resources=settings.resources.model_dump())
        stack.callback(close_all, keepers)
        pass_on_suspension(children, signal.SIGTSTP)
        for host, workers in placement.workers_by_host().items():
            if not host.is_here:
                there = replace(site, tasks=workers)
                keepers.append(Keeper("asyncrl-ssh", workers, partial(keep_host, host, there)))
        # After the hosts, which import theirs meanwhile, and before the fork that shares it.
        preload_tensorflow(site.convolutions)
        _check_gpus(settings, tasks, signals)
        if plan.donor or settings.agent_imports() or settings.training_imports():
            signals.call_apart(
                partial(_rehearse, plan), "building the agent", settings.stall_timeout
            )
        if tasks:
            keepers.append(Keeper.here(site))
        if settings.evaluation.every is not None:
            examiner = stack.enter_context(closing(Examiner(plan.problem.policies)))
        yield Crew(cluster, keepers, display, examiner)


def _rehearse(plan: Plan) -> None:
    from asyncrl.training.rehearsal import rehearse

    rehearse(plan)


def _check_gpus(settings: Settings, tasks: list[Task], signals: StopSignals) -> None:
    """In a child, since a process that has started CUDA cannot fork."""
    from asyncrl.training.member_task import seat_of

    for task in {task.job: task for task in tasks if task.job != "ps"}.values():
        if getattr(settings.resources, f"{task.job}_device").startswith("gpu"):
            look = partial(seat_of, settings, task)
            signals.call_apart(look, "looking for a GPU", settings.stall_timeout)
