"""Runs that differ only in their seeds are one group, which is named by what sets it apart."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from asyncrl.config.grid import spelt
from asyncrl.config.layers import SECTIONS, leaves
from asyncrl.errors import InputError, did_you_mean
from asyncrl.results.reading import Log

_ENV, _ALGO, _NAME = "env.name", "algo.name", "name"
_NO_MATTER = {
    *("seed", "env_seed", "save_every", "keep_checkpoints", "best_episodes"),
    *("stall_timeout", "hang_timeout", "wait_timeout"),
    *("evaluation.every", "evaluation.seed", "evaluation.render", "evaluation.video"),
}
_FIRST = (
    *(_ALGO, "network.name", "network.lstm", "network.noisy", "replay.name"),
    *("repeatable", "topology", "workers", "max_time"),
)
"""A preset derives other settings from these, so they say the most."""


class Group(NamedTuple):
    env: str
    label: str
    logs: list[Log]


def group_runs(logs: list[Log], keys: Sequence[str] = ()) -> list[Group]:
    """By these `keys` alone, if there are any. No group has two environments."""
    values = {log.directory: {**leaves(log.settings.model_dump()), _NAME: log.name} for log in logs}
    known = dict.fromkeys(key for own in values.values() for key in own)
    keys = [f"{key}.name" if key in SECTIONS else key for key in keys]
    for key in keys:
        if key not in known:
            raise InputError(f"no run has the setting {key!r}.{did_you_mean(key, known)}")
    deciding = keys or [*_FIRST, *(k for k in known if k not in _NO_MATTER and k != _NAME)]

    def parted(logs: list[Log], key: str) -> dict[str, list[Log]]:
        parts = defaultdict(list)
        for log in logs:
            parts[spelt(values[log.directory].get(key))].append(log)
        return parts

    def split(logs: list[Log], words: list[str]) -> Iterator[tuple[list[str], list[Log]]]:
        for key in deciding:
            if len(parts := parted(logs, key)) > 1:
                for text, part in parts.items():
                    yield from split(part, [*words, _word(key, text)])
                return
        yield words, logs

    groups = []
    for env, own in parted(logs, _ENV).items():
        found = list(split(own, []))
        names = [{log.name for log in part} for _, part in found]
        for (words, part), its_names in zip(found, names, strict=True):
            is_named = not keys and names.count(its_names) == 1 == len(its_names)
            name = part[0].name if is_named else None
            algorithms = ", ".join(parted(part, _ALGO))
            if len(parted(logs, _ALGO)) > 1 and not keys and algorithms not in words:
                words = [algorithms, *words]
            groups.append(Group(env, name or ", ".join(words) or algorithms, part))
    return groups


def _word(key: str, text: str) -> str:
    return text if key in (_ALGO, _NAME) else f"{key.removesuffix('.name')}={text}"
