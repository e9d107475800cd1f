"""A checkpoint imports and starts nothing unless its reader allows it."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path

from asyncrl import imports
from asyncrl.errors import InputError
from asyncrl.runs.checkpoint import Checkpoint


def check_trust(path: Path, names: Iterable[str], own: Collection[str | None], trust: bool) -> None:
    """The reader has named its `own` itself, each for one use, and has lent those that are lent."""
    foreign = [
        name
        for name in Counter[str | None](names) - Counter(own)
        if name and name not in imports.lent
    ]
    if foreign and not trust:
        raise InputError(
            f"{path} would import or start {', '.join(map(repr, foreign))}, which runs code. "
            "If you trust the file, add --trust (in Python, trust=True)."
        )


def trusted_agent(
    path: Path, checkpoint: Checkpoint, builder: str | None, trust: bool
) -> Checkpoint:
    """For those who build its networks, and no environment."""
    checkpoint = with_network(checkpoint, builder)
    check_trust(path, checkpoint.settings.agent_imports(), [builder], trust)
    return checkpoint


def with_network(checkpoint: Checkpoint, builder: str | None) -> Checkpoint:
    """With the network's builder found in another place than when it was trained."""
    if builder is None:
        return checkpoint
    settings = checkpoint.settings
    if not (imports.is_path(builder) and imports.is_path(settings.network.name)):
        raise InputError(
            f"--network is the new module:name of a builder of your own. This agent has "
            f"{settings.network.name}."
        )
    network = settings.network.model_copy(update={"name": builder})
    return replace(checkpoint, settings=settings.model_copy(update={"network": network}))
