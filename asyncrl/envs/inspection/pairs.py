"""Trying two copies of an environment side by side, to see whether they leave each other alone."""

import time
from contextlib import ExitStack, closing
from typing import Any

import numpy as np

from asyncrl.config.secrets import redact
from asyncrl.config.settings import EnvSettings
from asyncrl.envs.copies import FAULTS
from asyncrl.envs.factory import Context, make_batch
from asyncrl.envs.simulated import SimulatedBatch
from asyncrl.envs.spaces import random_actions
from asyncrl.errors import user_traceback

_FEWEST_STEPS, _MOST_STEPS = 4, 50
_SECONDS = 0.1
_MOST_ATTEMPTS, _RACE_SECONDS = 6, 1.0
DISTURBED = "what one copy does changes the episodes of another"
RACING = "two copies that step at the same time change each other's episodes"


def try_in_one_worker(settings: EnvSettings, workers: int, faults: Any = FAULTS) -> str:
    """Says why two copies do not get along, or nothing if they do.

    The first copy's seeded steps must not depend on what the second one does. One of `faults` that
    keeps the two from starting is such a reason, and a later one is passed on.
    """
    plain = settings.model_copy(update={"frame_stack": 1})
    with ExitStack() as stack:
        try:
            pair = stack.enter_context(closing(make_batch(plain, 2, context=Context(0, workers))))
            pair.reset([0, 1])
        except faults as error:
            return _cannot_start(error)
        if not isinstance(pair, SimulatedBatch):
            return ""
        pair.copies.are_side_by_side = False
        first = _record(pair, 1, None)
        other = _record(pair, 2, len(first))
        # An environment may also differ from one episode to the next for reasons of its own.
        is_disturbed = (
            other != first
            and _record(pair, 2, len(first)) == other
            and _record(pair, 1, len(first)) == first
        )
        if is_disturbed or not settings.isolate:
            return DISTURBED if is_disturbed else ""
        return RACING if _is_racing(pair, other) else ""


def _is_racing(pair: SimulatedBatch, in_turn: list[Any]) -> bool:
    """Processes keep memory apart, but not a file that every copy writes and then reads."""

    def is_same() -> bool:
        return _record(pair, 2, len(in_turn)) == in_turn

    pair.copies.are_side_by_side, deadline = True, time.monotonic() + _RACE_SECONDS
    # A race need not show each time, so a quick environment gets more attempts.
    attempts = (n for n in range(_MOST_ATTEMPTS) if n < 2 or time.monotonic() < deadline)
    if all(is_same() for _ in attempts):
        return False
    pair.copies.are_side_by_side = False
    return all(is_same() for _ in range(3))


def try_in_two_workers(settings: EnvSettings, workers: int) -> str:
    """Says why a second worker cannot have a copy while the first has one, or nothing."""
    with ExitStack() as stack:
        for number in range(2):
            try:
                batch = make_batch(settings, 1, context=Context(number, workers))
                stack.enter_context(closing(batch)).reset([number])
            except FAULTS as error:
                return _cannot_start(error) if number else ""
    return ""


def _cannot_start(error: BaseException) -> str:
    return f"a second copy fails to start ({redact(user_traceback(error)).splitlines()[-1]})"


def _record(pair: SimulatedBatch, second_seed: int, length: int | None) -> list[Any]:
    """What the first copy shows and pays in each step. Its own seed and actions never differ."""
    generators = [np.random.default_rng(seed) for seed in (0, second_seed)]
    first_copy, record = pair.copies.simulations[0], list[Any]()
    first_copy.seed_globals(0)
    seen, deadline = pair.reset([0, second_seed]), time.monotonic() + _SECONDS
    while len(record) < (length or _MOST_STEPS):
        actions = {}
        for name, spaces in pair.policies.items():
            halves = [{k: np.split(x, 2)[copy] for k, x in seen[name].items()} for copy in range(2)]
            drawn = map(random_actions, [spaces] * 2, halves, generators)
            actions[name] = np.concatenate(list(drawn))
        first_copy.seed_globals(len(record))  # To draw from the same generator does no harm.
        steps = pair.step(actions)
        seen = {name: step.observations for name, step in steps.items()}
        shown = [x for step in steps.values() for x in (step.rewards, *step.observations.values())]
        record.append([hash(np.split(x, 2)[0].tobytes()) for x in shown])
        if length is None and len(record) >= _FEWEST_STEPS and time.monotonic() > deadline:
            break
    return record
