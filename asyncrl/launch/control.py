"""A script's callbacks, and the `control` through which they steer a live run."""

import inspect
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from asyncrl.config.layers import to_layer
from asyncrl.config.live import changed
from asyncrl.config.settings import Settings
from asyncrl.distributed.messages import Command
from asyncrl.encoding import encode
from asyncrl.errors import InputError
from asyncrl.imports import signature_of
from asyncrl.master.display import Topic
from asyncrl.runs.checkpoint import Checkpoint, write_checkpoint

Callback = Callable[..., Any]
"""It takes a dictionary, and perhaps a `Control`."""


class Control:
    """The second argument of a callback. Workers follow its commands between two rollouts."""

    def __init__(
        self, settings: Settings, send: Callable[[Command], None], fetch: Callable[[], Checkpoint]
    ) -> None:
        self._settings, self._send, self._fetch = settings, send, fetch
        self._has_stopped = False

    def call_envs(self, method: str, /, *arguments: Any, **keywords: Any) -> None:
        """Call a method of every training copy of the environment, through its wrappers.

        A copy that starts later gets all the calls so far, in order, before its first reset.
        """
        if not isinstance(method, str):
            raise InputError(f"call_envs() takes the name of a method, not {method!r}.")
        values = [encode(x, f"an argument of {method}") for x in (list(arguments), keywords)]
        self._send(Command("call", [method, *values]))

    def set(self, settings: Mapping[str, Any]) -> None:
        """Change settings by their dotted keys, such as `optimizer.learning_rate`."""
        plain = {k: x.item() if isinstance(x, np.generic) else x for k, x in settings.items()}
        self._settings = changed(self._settings, layer := to_layer(plain))
        self._send(Command("set", layer))

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write a checkpoint of the run as it is now. The file is whole when this returns."""
        file = Path(path)
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            write_checkpoint(file, self._fetch())
        except OSError as error:
            raise InputError(f"cannot write {file}: {error.strerror}.") from None
        return file

    def stop(self) -> None:
        """End the run, which saves first."""
        if not self._has_stopped:
            self._has_stopped = True
            self._send(Command("stop"))


class Callbacks:
    def __init__(self, functions: Mapping[Topic, Callback], control: Control) -> None:
        self._functions, self._control = functions, control
        self._extra = {k: (control,) if _takes_control(x) else () for k, x in functions.items()}

    def call(self, topic: Topic, items: list[dict[str, Any]]) -> None:
        for item in items:
            answer = self._functions[topic](item, *self._extra[topic])
            # Not any true value: a lambda may pass on what `file.write` returns.
            if answer is True or answer is np.True_:
                self._control.stop()


def _takes_control(function: Callback) -> bool:
    """A second parameter with a default, as in `lambda row, log=log: ...`, is the user's own."""
    kinds = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    second = [x for x in signature_of(function).parameters.values() if x.kind in kinds][1:2]
    return any(x.default is x.empty or x.name == "control" for x in second)
