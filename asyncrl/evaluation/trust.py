"""A checkpoint imports and starts nothing unless the user allows it."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path

import gymnasium

from asyncrl import imports, variables
from asyncrl.config.secrets import PREFIX
from asyncrl.config.settings import EnvSettings, Settings
from asyncrl.errors import InputError
from asyncrl.runs.checkpoint import Checkpoint


class Untrusted(InputError):
    """The checkpoint needs --trust."""


def check_trust(
    path: Path, names: Iterable[str], given: Collection[str | None], trust: bool
) -> None:
    """The names that the user has `given` need no trust, and neither do the script's objects.

    Nor does a class that this process has registered with Gymnasium, which an id could name too.
    """
    makers = (spec.entry_point for spec in gymnasium.registry.values())
    registered = {x if isinstance(x, str) else imports.path_of(x) for x in makers}
    untrusted = [
        name
        for name in Counter[str | None](names) - Counter(given)
        if name and name not in imports.pickled_objects and name not in registered
    ]
    if untrusted and not trust:
        code = ", ".join(repr(name) for name in untrusted if not name.startswith("$"))
        read = ", ".join(name for name in untrusted if name.startswith("$"))
        actions = [f"import or start {code}, which runs code"] * bool(code)
        actions += [f"read {read} from the environment"] * bool(read)
        raise Untrusted(
            f"{path} would {' and '.join(actions)}. If you trust the file, add --trust (in Python, "
            "trust=True)."
        )


def needs_trust(settings: Settings) -> bool:
    """Whether `asyncrl-eval` asks for --trust. It has nothing that this process holds."""
    reads = any(not name.startswith(PREFIX) for name in evaluated_variables(settings, settings.env))
    return reads or bool(settings.env.imports() or settings.agent_imports())


def evaluated_variables(settings: Settings, env: EnvSettings | None) -> list[str]:
    used = [env and env.model_dump(), settings.model_dump(include={"algo", "network"})]
    return variables.names_in(used)


def variables_in(settings: Settings, env: EnvSettings | None = None) -> list[str]:
    """The environment variables that evaluating reads, as $NAME, except those of asyncrl itself."""
    names = evaluated_variables(settings, env)
    return [f"${x}" for x in names if not x.startswith(PREFIX) and x not in variables.held]


def trusted_agent(
    path: Path, checkpoint: Checkpoint, builder: str | None, trust: bool
) -> Checkpoint:
    """The checkpoint, checked for a caller that builds its networks but no environment."""
    checkpoint = with_network(checkpoint, builder)
    settings = checkpoint.settings
    check_trust(path, settings.agent_imports() + variables_in(settings), [builder], trust)
    return checkpoint


def with_network(checkpoint: Checkpoint, builder: str | None) -> Checkpoint:
    """The checkpoint with a new import path for its custom network, which has moved."""
    if builder is None:
        return checkpoint
    settings = checkpoint.settings
    if not (imports.is_path(builder) and imports.is_path(settings.network.name)):
        raise InputError(
            "--network gives the new module:name of a custom network, but this agent has "
            f"{settings.network.name}."
        )
    network = settings.network.model_copy(update={"name": builder})
    return replace(checkpoint, settings=settings.model_copy(update={"network": network}))
