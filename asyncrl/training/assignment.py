"""What the master tells its workers to do, so that they need no flags and no disk."""

import os
import sysconfig
from base64 import b64decode, b64encode
from dataclasses import dataclass
from typing import Any

from asyncrl import imports, variables
from asyncrl.config import resolve
from asyncrl.config.settings import Settings
from asyncrl.envs.policies import Policies
from asyncrl.envs.space_json import policies_from_json, policies_to_json
from asyncrl.errors import InputError
from asyncrl.runs.checkpoint import History

_PYTHON = sysconfig.get_python_version()


@dataclass(frozen=True)
class Assignment:
    settings: Settings
    policies: Policies
    frame_stack: int
    start: History
    """Where the wrappers' statistics begin."""

    def to_json(self) -> dict[str, Any]:
        return {
            "settings": self.settings.model_dump(),
            "spaces": policies_to_json(self.policies),
            "lent": {name: b64encode(code).decode() for name, code in imports.lent.items()},
            "variables": variables.values_for(self.settings.model_dump()),
            "python": _PYTHON,
            "frame_stack": self.frame_stack,
            "start": self.start.model_dump(include={"wrapper_state"}),
        }

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Assignment":
        """This process gets the script's objects too, and the variables that it does not have."""
        if content["lent"] and content["python"] != _PYTHON:
            raise InputError(
                f"the script's objects come from Python {content['python']}, and cannot run under "
                f"{_PYTHON}. Move them into a module."
            )
        imports.lent.update({name: b64decode(code) for name, code in content["lent"].items()})
        for name, value in content["variables"].items():
            variables.held.setdefault(name, os.environ.get(name, value))
        settings = resolve.check(content["settings"])
        return cls(
            settings,
            policies_from_json(content["spaces"], settings.env),
            content["frame_stack"],
            History.model_validate(content["start"]),
        )
