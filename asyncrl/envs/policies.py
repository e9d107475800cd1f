"""A run's policies: which agents each one controls, and what it is called."""

import re
from collections import defaultdict
from dataclasses import replace
from fnmatch import fnmatchcase

from asyncrl.config.presets import Trait
from asyncrl.config.settings import EnvSettings
from asyncrl.envs.portable import space_codec
from asyncrl.envs.portable.simulation import About
from asyncrl.envs.spaces import Spaces
from asyncrl.errors import InputError, did_you_mean

Policies = dict[str, Spaces]
"""Each policy's spaces by its name, in alphabetical order."""
SOLE = "default"
"""The name of a run's only policy."""


def qualified(policy: str, name: str) -> str:
    """What a policy's optimizer group or metric is called in the whole run."""
    return name if policy == SOLE else f"{policy}/{name}"


def unqualified(name: str) -> tuple[str, str]:
    policy, _, rest = name.rpartition("/")
    return policy or SOLE, rest


def assign(about: About, settings: EnvSettings, agent_spaces: dict[str, Spaces]) -> Policies:
    if "" in about.spaces:
        if settings.policies not in (None, "shared"):
            raise InputError(f"env.policies is for several agents, and {about.name} has one.")
        return {SOLE: agent_spaces[""]}
    members = defaultdict(list)
    for agent, policy in _mapping(about, settings.policies).items():
        members[policy].append(agent)
    if SOLE in members and len(members) > 1:
        raise InputError(
            f"{SOLE!r} is reserved as the name of a run's only policy, and this run has several. "
            "Choose another name in env.policies."
        )
    policies = {}
    for policy, agents in sorted(members.items()):
        first = agent_spaces[agents[0]]
        for agent in agents:
            if agent_spaces[agent] != first:
                raise InputError(
                    f"{agents[0]} and {agent} differ in their spaces, so they cannot share a "
                    "policy. Set env.policies to each, or to a mapping from agents to policies."
                )
        policies[policy] = replace(first, agents=tuple(agents))
    return policies


def _mapping(about: About, rule: str | dict[str, str] | None) -> dict[str, str]:
    agents = list(about.spaces)
    if rule == "each":
        names = {agent: _safe(agent) for agent in agents}
        if len(set(names.values())) < len(agents):
            raise InputError(
                "env.policies=each would give two agents the same policy name, because their "
                "names differ only in special characters. Give a mapping from agents to policies."
            )
        return names
    if rule is None and len(set(about.teams.values())) > 1:
        return {agent: _safe(about.teams[agent]) for agent in agents}
    if not isinstance(rule, dict):
        return dict.fromkeys(agents, SOLE)
    for pattern in rule:
        if not any(_matches(agent, pattern) for agent in agents):
            hint = did_you_mean(pattern, agents) or f" It has {', '.join(agents)}."
            raise InputError(f"env.policies: no agent of {about.name} is {pattern!r}.{hint}")
    mapping = {}
    for agent in agents:
        patterns = [(key == agent, len(key), key) for key in rule if _matches(agent, key)]
        if not patterns:
            raise InputError(f"env.policies gives {agent} no policy. Add it to the mapping.")
        mapping[agent] = rule[max(patterns)[-1]]
    return mapping


def _matches(agent: str, pattern: str) -> bool:
    return agent == pattern or fnmatchcase(agent, pattern)


def _safe(name: str) -> str:
    """A policy's name is part of a path in the checkpoint."""
    return re.sub(r"[^\w-]", "_", name)


def traits_of(policies: Policies) -> list[Trait]:
    """One preset serves all policies, so the most demanding policy decides."""
    found = dict.fromkeys(trait for spaces in policies.values() for trait in spaces.traits())
    return [x for x in found if x != "vector" or "pixels" not in found]


def agents_in(policies: Policies) -> int:
    return sum(spaces.width for spaces in policies.values())


def describe(policies: Policies) -> str:
    def one(name: str, spaces: Spaces) -> str:
        owner = "" if name == SOLE else f"{name}: "
        count = f"{len(spaces.agents)} agent(s) with " if spaces.agents else ""
        return owner + count + spaces.describe()

    return " | ".join(one(*policy) for policy in policies.items())


def check_same(wanted: Policies, found: Policies, whose: str, other: str) -> None:
    """Raise an error if the spaces differ. `whose` and `other` begin its two clauses."""
    if _without_types(found) != _without_types(wanted):
        alike = ", with other bounds or agents" if describe(found) == describe(wanted) else ""
        raise InputError(f"{whose} {describe(wanted)}, but {other} has {describe(found)}{alike}.")


def _without_types(policies: Policies) -> Policies:
    """The type of integer in which an environment takes its choices is nothing to a network."""

    def untyped(spaces: Spaces) -> Spaces:
        return replace(spaces, action=space_codec.decode(space_codec.encode(spaces.action, "")))

    return {name: untyped(x) for name, x in policies.items()}
