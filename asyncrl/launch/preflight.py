"""Trying the user's code before a run, in children, so that it cannot harm the master."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from asyncrl import timeouts
from asyncrl.algorithms.policy_set import PolicySet, choose_behaviours, custom_algorithm
from asyncrl.backend.framework import tf
from asyncrl.backend.process import choose_onednn, preload_tensorflow
from asyncrl.config.presets import Layer
from asyncrl.config.settings import Settings
from asyncrl.distributed.cluster import Task
from asyncrl.distributed.messages import Assignment
from asyncrl.envs.batch import EnvBatch, Step
from asyncrl.envs.factory import Context
from asyncrl.envs.inspection.pairs import DISTURBED, RACING, try_in_one_worker, try_in_two_workers
from asyncrl.envs.inspection.problem import Problem, inspect_env, measure_env
from asyncrl.envs.inspection.random_play import RandomPlay, play_randomly
from asyncrl.envs.policies import Policies, check_same
from asyncrl.envs.portable.sources import EDITOR
from asyncrl.envs.spaces import Observations
from asyncrl.errors import InputError, RunError
from asyncrl.evaluation.episodes import env_settings
from asyncrl.evaluation.options import during_training
from asyncrl.imports import is_path, load
from asyncrl.learning.actor import Actor
from asyncrl.learning.batches import Fresh, make_batch_sources
from asyncrl.learning.learner import Learner
from asyncrl.learning.optimizers import Shard
from asyncrl.learning.replica import Replica
from asyncrl.learning.snapshots import warm_state
from asyncrl.master.plan import Plan
from asyncrl.processes.signals import StopSignals
from asyncrl.tasks.main import device_of
from asyncrl.tasks.memory import check_memory

_QUICK_BUILD_SECONDS = 5.0
_IMPORT_SECONDS = 600.0


class Probe:
    """It remembers what it has found, because building an environment may take long."""

    can_isolate = True

    def __init__(self, signals: StopSignals, loads_tensorflow: bool = False) -> None:
        """With `loads_tensorflow`, this process uses a long wait to load it."""
        self.signals, self._loads_tensorflow = signals, loads_tensorflow
        self._problems: dict[str, Problem] = {}
        self._build_seconds = 0.0
        self._played: RandomPlay | None = None
        self._has_played = False

    def inspect(self, settings: Settings) -> Problem:
        key = settings.env.model_dump_json()
        if key not in self._problems:
            inspect = partial(measure_env, settings.env, Context(0, settings.workers))
            what, began = f"building {settings.env.name}", time.monotonic()
            self._problems[key] = self.signals.call_in_child(inspect, what, settings.stall_timeout)
            self._build_seconds = time.monotonic() - began
        return self._problems[key]

    def play_randomly(self, settings: Settings, at_any_cost: bool = False) -> RandomPlay | None:
        """Returns None if that would delay the run, or if it fails. A worker may survive that."""
        is_worth_it = at_any_cost or self._build_seconds < _QUICK_BUILD_SECONDS
        if is_worth_it and not self._has_played and settings.env.name != EDITOR:
            self._has_played = True
            self._played = self._try(
                partial(play_randomly, settings.env, Context(0, settings.workers)), settings
            )
        return self._played

    def fit_copies(self, settings: Settings, workers_here: int) -> tuple[Layer, str]:
        """The settings that copies of the environment need to leave each other alone, and why."""
        trial, needs = partial(self._trial, settings), Layer()
        trouble = None
        if settings.envs_per_worker > 1:
            if (together := trial(try_in_one_worker, isolate=False)) == "":
                return {}, ""
            if (trouble := trial(try_in_one_worker, isolate=True)) == "":
                why = together if together == DISTURBED else "two copies fail in one process"
                return {"env": {"isolate": True}}, why
            needs = {"envs_per_worker": 1} if trouble else {}
        is_quick = settings.envs_per_worker == 1 and self._build_seconds < _QUICK_BUILD_SECONDS
        if workers_here > 1 and (trouble or is_quick):
            across = (
                trouble
                if trouble in (DISTURBED, RACING)
                else trial(try_in_two_workers, isolate=True)
            )
            trouble, needs = across or trouble, needs | ({"workers": 1} if across else {})
        return needs, trouble or ""

    def try_side_by_side(self, settings: Settings) -> str | None:
        """Empty if copies can step at the same time, each in its own process."""
        return self._trial(settings, try_in_one_worker, isolate=True)

    def _trial(self, settings: Settings, check: Callable[..., Any], isolate: bool) -> Any:
        """A trouble counts only if it comes twice. None is one without an explanation."""
        env = settings.env.model_copy(update={"isolate": isolate})
        attempt = partial(check, env, settings.workers)
        found = self._try(attempt, settings, may_load=True)
        return found if found in ("", DISTURBED, RACING) else self._try(attempt, settings)

    def _try(self, function: Callable[[], Any], settings: Settings, may_load: bool = False) -> Any:
        """Returns None if it fails. Whatever the environment has to say, a worker will hear."""

        def meanwhile() -> None:
            if may_load and self._loads_tensorflow:
                choose_onednn(settings.convolutions)
                preload_tensorflow()

        seconds = 4 * self._build_seconds + (settings.hang_timeout or timeouts.HANG)
        with suppress(InputError, RunError):
            return self.signals.call_in_child(function, "a trial", seconds, True, meanwhile)
        return None

    def family_of(self, given: Layer) -> Layer:
        """Sets `algo.like` for a custom algorithm."""
        if not is_path(name := given.get("algo", {}).get("name")):
            return {}
        like = self.signals.call_in_child(
            lambda: custom_algorithm(name).like, f"importing {name}", _IMPORT_SECONDS
        )
        return {"algo": {"like": like}}

    def check_evaluation(self, settings: Settings, problem: Problem) -> None:
        policy, epsilon = settings.evaluation.policy, settings.evaluation.epsilon
        if settings.evaluation.env:

            def inspect() -> Problem:
                env, _ = env_settings(settings.env, during_training(settings))
                return inspect_env(env, Context(run_mode="eval"))

            try:
                found = self.signals.call_in_child(inspect, "building it", settings.stall_timeout)
                check_same(problem.policies, found.policies, "training has", "the evaluation")
            except InputError as error:
                raise InputError(f"evaluation.env: {error}") from None

        def check() -> None:
            choose_behaviours(PolicySet(settings, problem.policies), policy, epsilon)

        if policy or epsilon:
            self.signals.call_in_child(check, "checking the evaluation", _IMPORT_SECONDS)


def check_host(given: Assignment, workers: list[Task], signals: StopSignals) -> None:
    """Refuse workers that could not run here, for a run that was planned on another machine."""
    settings, found = given.settings, Probe(signals).inspect(given.settings)
    if paths := settings.agent_imports() + settings.training_imports():
        signals.call_in_child(partial(_import, paths), "importing", settings.stall_timeout)
    check_same(given.policies, found.policies, "the launcher has", f"its {settings.env.name}")
    check_memory(settings, found.policies, given.frame_stack, workers, found.footprint)


def _import(paths: list[str]) -> None:
    preload_tensorflow()
    for path in paths:
        load(path)


def check_agent(plan: Plan, tasks: list[Task], signals: StopSignals) -> None:
    """Look for any GPU, and try the custom parts and --init-from, with TensorFlow loaded."""
    settings = plan.settings
    for task in {task.job: task for task in tasks if task.job != "ps"}.values():
        if getattr(settings.resources, f"{task.job}_device").startswith("gpu"):
            look = partial(device_of, settings, task)
            signals.call_in_child(look, "looking for a GPU", settings.stall_timeout)
    if plan.init_from or settings.agent_imports() or settings.training_imports():
        signals.call_in_child(partial(try_agent, plan), "trying the agent", settings.stall_timeout)


def try_agent(plan: Plan) -> None:
    rng, plain = (
        np.random.default_rng(0),
        plan.settings.replay.model_copy(update={"hindsight": False}),
    )
    settings = plan.settings.model_copy(update={"replay": plain})  # The stand-in has no goals.
    replica = Replica(policies := PolicySet(settings, plan.problem.policies), rng, learns=True)
    if plan.init_from is not None:
        warm_state(plan.init_from, policies, replica.networks)
    untrained = replica.networks.initial_untrained()
    policies.first.noise(1, rng)
    make_batch_sources(replica, plan.problem.frame_stack)
    with tf.Graph().as_default():
        shard = Shard("preflight", slice(0, 2), "", None)
        shard.update(settings.optimizer, tf.zeros(2), tf.constant(0.0), None)
    if is_path(settings.algo.name):
        networks = replica.networks
        networks.load_all({x: networks.initial_weights(x) for x in networks.online}, untrained)
        rollouts, _ = Actor(0, replica, _BlankBatch(policies.spaces), rng).unroll(0, 0, 0.0)
        sources: Any = dict.fromkeys(
            policies.spaces, Fresh(policies.first.n_step, settings.algo.gamma)
        )
        with suppress(tf.errors.OpError):  # The loss may check its data, which is made up.
            next(Learner(replica, sources).updates(rollouts, 0.0), None)


class _BlankBatch(EnvBatch):
    """Stands in for the environment. Every observed number and reward is 1."""

    def __init__(self, policies: Policies) -> None:
        self.policies, self.size = policies, 2

    def reset(self, seeds: Sequence[int]) -> dict[str, Observations]:
        blank = {name: x.allocate(self.size * x.width) for name, x in self.policies.items()}
        return {name: {key: x + 1 for key, x in parts.items()} for name, parts in blank.items()}

    def step(self, actions: dict[str, np.ndarray]) -> dict[str, Step]:
        seen, yes = self.reset([]), {name: np.ones(len(x), bool) for name, x in actions.items()}
        return {k: Step(seen[k], 1.0 * x, ~x, ~x, seen[k], x) for k, x in yes.items()}

    def close(self) -> None:
        pass
