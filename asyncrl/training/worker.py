"""A worker: the acting loop and the learning loop in one process."""

import time
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

import numpy as np

from asyncrl.algorithms import make_algorithm
from asyncrl.algorithms.base import Algorithm
from asyncrl.distributed.cluster import Cluster, Task
from asyncrl.distributed.server import open_session, start_server
from asyncrl.distributed.store import ParameterStore
from asyncrl.envs.batch import EnvBatch
from asyncrl.envs.factory import make_batch
from asyncrl.envs.seeding import seed_globals
from asyncrl.errors import RunError
from asyncrl.networks.local import LocalNetworks
from asyncrl.training.acting import Actor
from asyncrl.training.budget import Budget
from asyncrl.training.experience import make_experience
from asyncrl.training.learning import Learner
from asyncrl.training.plan import Plan
from asyncrl.training.processes import Turns
from asyncrl.training.replica import Replica
from asyncrl.training.scoreboard import Report

_REPORT_SECONDS = 0.25


def connect(
    session: Any, run_id: str, algorithm: Algorithm, networks: LocalNetworks
) -> ParameterStore:
    """The store that fits these networks."""
    sizes = {group: layout.size for group, layout in networks.layouts.items()}
    optimizer = algorithm.settings.optimizer
    return ParameterStore(session, run_id, sizes, algorithm.target_groups, optimizer)


def run_worker(plan: Plan, cluster: Cluster, task: Task, turns: Turns) -> None:
    """The whole life of a worker's process."""
    settings = plan.settings
    start_server(cluster, task, plan.confined)
    algorithm = make_algorithm(settings, plan.problem.spaces)
    networks = LocalNetworks(algorithm.build, algorithm.target_groups)
    store = connect(open_session(cluster, task), cluster.run_id, algorithm, networks)
    rng = worker_rng(settings.seed, task.number, plan.start.steps)
    seed_globals(int(rng.integers(2**32)))
    with ExitStack() as stack:
        with turns.take():
            envs = stack.enter_context(closing(make_batch(settings.env, settings.envs_per_worker)))
            if envs.spaces != plan.problem.spaces:
                raise RunError(
                    f"environment {settings.env.name}: its copies differ in their spaces."
                )
            worker = Worker(task.number, algorithm, networks, envs, rng, plan.problem.frame_stack)
        deadline = time.monotonic() + settings.stall_timeout
        while not store.is_ready():
            if time.monotonic() > deadline:
                raise RunError("the master never initialized the parameter server.")
            time.sleep(0.05)
        worker.train(store, Budget(settings, plan.start))


def worker_rng(seed: int, worker: int, first_step: int) -> np.random.Generator:
    """A stream that no other worker, seed or stretch of the run shares."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(worker, first_step)))


class Worker:
    def __init__(
        self,
        number: int,
        algorithm: Algorithm,
        networks: LocalNetworks,
        envs: EnvBatch,
        rng: np.random.Generator,
        frame_stack: int = 1,
    ) -> None:
        settings = algorithm.settings
        acting_rng, replay_rng = rng.spawn(2)
        policy = networks.trace(partial(algorithm.policy, networks.online))
        experience = make_experience(settings, algorithm.n_step, frame_stack, replay_rng)
        self._number = number
        self._algorithm = algorithm
        self._networks = networks
        self._actor = Actor(envs, policy, algorithm.initial_state(envs.size), settings, acting_rng)
        self._learner = Learner(algorithm, networks, experience)

    def train(self, store: ParameterStore, budget: Budget) -> None:
        """Act, learn and report until the master says stop or a limit is met."""
        report = self._new_report()
        store.report(report)
        reported_at = time.monotonic()
        replica = Replica(store, self._networks, self._algorithm.target_sync_steps)
        while True:
            status = replica.status
            if status.stop or budget.limit_reached(status.steps, status.episodes, status.seconds):
                break
            self._iterate(replica, budget, report)
            if time.monotonic() - reported_at >= _REPORT_SECONDS:
                self._send(store, report)
                report, reported_at = self._new_report(), time.monotonic()
        self._send(store, report)

    def _iterate(self, replica: Replica, budget: Budget, report: Report) -> None:
        progress = budget.progress(replica.status.steps, replica.status.seconds)
        behaviour = self._algorithm.behaviour(progress, self._number)
        trajectory, episodes = self._actor.unroll(behaviour, replica.status.updates)
        uncounted = (int(trajectory.valid.sum()), len(episodes))
        for group, gradient in self._learner.gradients(trajectory, progress):
            staleness = replica.push(group, gradient, budget.learning_rate(progress), *uncounted)
            report["staleness"].append(staleness)
            uncounted = (0, 0)
        if uncounted[0]:
            replica.refresh(*uncounted)
        report["episodes"] += [(replica.status.steps, *episode) for episode in episodes]

    def _new_report(self) -> Report:
        exploration = self._algorithm.behaviour(1.0, self._number).epsilon
        return Report(
            worker=self._number, exploration=exploration, episodes=[], staleness=[], statistics={}
        )

    def _send(self, store: ParameterStore, report: Report) -> None:
        report["statistics"] = {key: float(x) for key, x in self._learner.statistics.items()}
        store.report(report)
