"""What the user has asked for, through the command's flags or the keywords of `asyncrl.train`."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from asyncrl.config.layers import merge, to_layer
from asyncrl.config.presets import Layer
from asyncrl.config.resolve import validated
from asyncrl.config.settings import Integer, Section, setting

_KEYS = {"lstm": "network.lstm", "env_python": "env.python"}
"""The flags whose settings have other names. `eval_x` stands for `evaluation.x`."""


class Request(Section):
    """Its fields are the flags that are not settings."""

    settings: Any = setting({})
    """The layer that overrides the preset and the file."""
    command: tuple[str, ...] = ()
    name: str | None = None
    note: str | None = None
    config: Path | None = None
    out: Path | None = None
    resume: Path | None = None
    init_from: Path | None = None
    runs_dir: Path | None = None
    no_save: bool = False
    debug: bool = False
    listen: str | None = None
    join: str | None = None
    hosts: str | None = None
    remote_python: str | None = None
    ps_tasks: Integer | None = setting(None, ge=1, le=64)
    cluster: Path | None = None
    task: str | None = None
    cluster_key: Path | None = None
    allow_open_ports: bool = False

    def replace(self, **changes: Any) -> "Request":
        return self.model_copy(update=changes)


def make_request(
    flags: Mapping[str, Any], overrides: Iterable[Layer], command: Sequence[str]
) -> Request:
    """A flag that is None has its default. The `overrides` are those of `--set`."""
    given = {name: value for name, value in flags.items() if value is not None}
    own = {name: given.pop(name) for name in given.keys() & Request.model_fields.keys()}
    keyed = {_KEYS.get(name, name.replace("eval_", "evaluation.")): x for name, x in given.items()}
    settings = merge(to_layer(keyed), *overrides)
    return validated(Request, {**own, "settings": settings, "command": command})
