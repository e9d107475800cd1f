"""A run's spaces as strict JSON, for checkpoints."""

import re
from typing import Annotated, Any

from pydantic import BaseModel, Field

from asyncrl.config.settings import POLICY_NAME, EnvSettings
from asyncrl.envs.policies import SOLE, Policies
from asyncrl.envs.portable import space_codec
from asyncrl.envs.spaces import MAX_ELEMENTS, MaskSource, Spaces
from asyncrl.errors import InputError


class _Stored(BaseModel):
    observation: dict[str, Any]
    action: dict[str, Any]
    mask: MaskSource = "none"
    depth: Annotated[int, Field(ge=1)] = 1
    agents: list[str] = []


def policies_to_json(policies: Policies) -> dict[str, Any]:
    """The spaces of the only policy, or else each one's under `policies`."""
    each = {}
    for name, x in policies.items():
        observation, action = space_codec.encode_both(x.observation, x.action)
        each[name] = _Stored(
            observation=observation, action=action, mask=x.mask, depth=x.depth, agents=[*x.agents]
        ).model_dump(exclude_defaults=True)
    return each[SOLE] if list(each) == [SOLE] else {"policies": each}


def policies_from_json(content: dict[str, Any], settings: EnvSettings) -> Policies:
    """The inverse of `policies_to_json`. It refuses spaces that no run could have had."""
    each = {k: _Stored(**x) for k, x in sorted(content.get("policies", {SOLE: content}).items())}
    if not each or not all(re.fullmatch(POLICY_NAME, name) for name in each):
        raise ValueError("its policies do not have valid names")
    if sum(space_codec.elements(x.observation) for x in each.values()) > MAX_ELEMENTS:
        raise ValueError(f"its observations have more than {MAX_ELEMENTS:,} elements")
    policies = {}
    for name, x in each.items():
        plain = decode_spaces(x.observation, x.action)
        spaces = Spaces(plain.observation, plain.action, x.mask, x.depth, tuple(x.agents))
        policies[name] = spaces.read_as(settings)
        policies[name].check_learnable()
    return policies


def decode_spaces(observation: dict[str, Any], action: dict[str, Any]) -> Spaces:
    if max(space_codec.elements(observation), space_codec.elements(action)) > MAX_ELEMENTS:
        raise InputError(f"a space has more than {MAX_ELEMENTS:,} elements.")
    return Spaces(space_codec.decode(observation), space_codec.decode(action))
