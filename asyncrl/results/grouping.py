"""Runs that differ only in their seeds are one group, which is named by what sets it apart."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from asyncrl.config.grid import spelt
from asyncrl.config.layers import SECTIONS, leaves
from asyncrl.errors import InputError, did_you_mean
from asyncrl.results.reading import Log

_ENV, _ALGO, _NAME = "env.name", "algo.name", "name"
_SEEDS = ("seed", "env_seed")
_IGNORED = {
    *(*_SEEDS, _NAME, "save_every", "keep_checkpoints", "best_episodes"),
    *("stall_timeout", "hang_timeout", "wait_timeout"),
    *("evaluation.every", "evaluation.seed", "evaluation.render", "evaluation.video"),
}
_FIRST = (
    *(_ALGO, "network.name", "network.lstm", "network.noisy", "replay.name"),
    *("repeatable", "topology", "workers"),
)
"""Labels use these keys first, so that they leave out the settings that a preset derives."""


class Group(NamedTuple):
    env: str
    label: str
    logs: list[Log]


class _Run(NamedTuple):
    log: Log
    values: dict[str, str]


def group_runs(logs: list[Log], keys: Sequence[str] = ()) -> list[Group]:
    """Group by environment, and then by `keys`, or by all settings if there are no `keys`."""
    runs = [_Run(log, _values(log)) for log in logs]
    known = dict.fromkeys(key for run in runs for key in run.values)
    keys = [f"{key}.name" if key in SECTIONS else key for key in keys]
    for key in keys:
        if key not in known:
            raise InputError(f"no run has the setting {key!r}.{did_you_mean(key, known)}")
    tiers = [keys] if keys else [*([k] for k in _FIRST), [k for k in known if k not in _IGNORED]]
    has_algorithms = not keys and len(_partition(runs, [_ALGO])) > 1
    groups = []
    for (env,), of_env in _partition(runs, [_ENV]).items():
        found = list(_split(of_env, tiers, by_name=not keys))
        labels = []
        for words, part in found:
            algorithms = ", ".join(name for (name,) in _partition(part, [_ALGO]))
            is_missing = not words or (has_algorithms and algorithms not in words)
            labels.append(", ".join([algorithms] * is_missing + words))
        names = [{run.log.name for run in part} for _, part in found]
        for label, run_names, (_, part) in zip(labels, names, found, strict=True):
            name = part[0].log.name
            is_named = len(run_names) == 1 == names.count(run_names) and name not in labels
            chosen = name if name and is_named and not keys else label
            groups.append(Group(env, chosen, [run.log for run in part]))
    return groups


def _values(log: Log) -> dict[str, str]:
    settings = leaves(log.settings.model_dump())
    return {**{key: spelt(x) for key, x in settings.items()}, _NAME: log.name or "unnamed"}


def _partition(runs: list[_Run], keys: Sequence[str]) -> dict[tuple[str, ...], list[_Run]]:
    parts = defaultdict(list)
    for run in runs:
        parts[tuple(run.values.get(key, spelt(None)) for key in keys)].append(run)
    return parts


def _split(
    runs: list[_Run], tiers: list[list[str]], by_name: bool
) -> Iterator[tuple[list[str], list[_Run]]]:
    """Split the runs by each tier of keys in order. Yields the label's words and the runs."""
    if not tiers:
        # One seed under two names is two experiments, such as before and after a change of code.
        is_mixed = len(_partition(runs, [*_SEEDS, _NAME])) > len(_partition(runs, _SEEDS))
        yield from _split(runs, [[_NAME]], False) if by_name and is_mixed else [([], runs)]
        return
    differing = [key for key in tiers[0] if len(_partition(runs, [key])) > 1]
    for texts, part in _partition(runs, differing).items():
        for words, inner in _split(part, tiers[1:], by_name):
            yield [*map(_word, differing, texts), *words], inner


def _word(key: str, text: str) -> str:
    return text if key in (_ALGO, _NAME) else f"{key.removesuffix('.name')}={text}"
