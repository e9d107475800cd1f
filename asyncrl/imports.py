"""The user's own code: finding it by its import path, and checking the arguments for it."""

from __future__ import annotations

import copy
import importlib
import inspect
import os
import pickle
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from asyncrl.encoding import decode
from asyncrl.errors import InputError, did_you_mean

IN_SCRIPT = "__main__:"
"""The prefix of names that are defined only in the user's script or notebook."""
pickled_objects: dict[str, bytes] = {}
"""The script's objects, pickled, by name. They go to a run's processes, never into its files."""
originals: dict[str, Callable[..., Any]] = {}
"""The objects themselves, for the script's process, where unpickling would rewrite live classes."""


@contextmanager
def keeping_directory() -> Iterator[None]:
    """The user's code may change the working directory. This changes it back."""
    here = Path.cwd()
    try:
        yield
    finally:
        os.chdir(here)


def is_path(name: object) -> bool:
    return isinstance(name, str) and ":" in name


def path_of(thing: Any) -> str:
    return f"{getattr(thing, '__module__', '')}:{getattr(thing, '__qualname__', '')}"


def load(path: str) -> Callable[..., Any]:
    """The class or function that `module:name` stands for."""
    found = find(path)
    if found is None:
        module, _, name = path.partition(":")
        hint = did_you_mean(name, members(path))
        raise InputError(f"{module} has no class or function {name!r}.{hint}")
    return found


def instantiate(
    path: str, kwargs: Mapping[str, Any], key: str, methods: tuple[str, ...], *positional: Any
) -> Any:
    """An object of the user's class, which must have these methods."""
    kind = load(path)
    made = kind(*positional, **arguments(kind, path, kwargs, key, len(positional)))
    for method in methods:
        if not callable(getattr(made, method, None)):
            raise InputError(
                f"{path} has no {method}(). It needs the methods {', '.join(methods)}."
            )
    return made


def find(path: str) -> Callable[..., Any] | None:
    """Like `load`, but returns None if the module has no such class or function."""
    if path in pickled_objects:
        return originals[path] if path in originals else pickle.loads(pickled_objects[path])
    found = _module_of(path)
    for name in path.partition(":")[2].split("."):
        found = getattr(found, name, None)
    return found if callable(found) else None


def members(path: str) -> list[str]:
    return [name for name, value in vars(_module_of(path)).items() if callable(value)]


def _module_of(path: str) -> Any:
    name = path.partition(":")[0]
    if path.startswith(IN_SCRIPT):
        raise InputError(
            f"{path!r} lives in a script or notebook, and this process cannot import __main__. "
            "Move it into a module and name it as module:name, or define it in your own script."
        )
    if name.endswith(".py") or not re.fullmatch(r"[\w-]+(\.[\w-]+)*", name):
        raise InputError(
            f"{path!r} should be module:name, as in my_envs:Maze for Maze in ./my_envs.py."
        )
    here = Path.cwd()
    if str(here) not in sys.path:
        sys.path.insert(0, str(here))
    importlib.invalidate_caches()
    try:
        return importlib.import_module(name)
    except SystemExit as exit:
        raise InputError(
            f"{name} called sys.exit({exit.code!r}) while it was imported. If it parses the "
            "command line, it finds no arguments there. Give it values in env.kwargs."
        ) from None
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise  # The module exists, and one of its own imports failed.
        hint = did_you_mean(name, (file.stem for file in here.glob("*.py")))
        raise InputError(
            f"no module {name!r} is installed or in the current directory.{hint}"
        ) from None


def arguments(
    function: Callable[..., Any],
    name: str,
    kwargs: Mapping[str, Any],
    key: str,
    positional: int = 0,
    offered: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """The `kwargs` of the setting `key`, checked against what a function takes.

    They come after `positional` other arguments. Items of `offered` are added if it names them.
    """
    kwargs = copy.deepcopy(decode(dict(kwargs), key))  # The function may change a list in them.
    signature = signature_of(function)
    for word in kwargs:
        if not takes(function, word):
            free = list(signature.parameters.values())[positional:]
            named = [x.name for x in free if x.kind in (x.POSITIONAL_OR_KEYWORD, x.KEYWORD_ONLY)]
            hint = did_you_mean(word, named)
            raise InputError(f"{name} takes no argument {word!r}.{hint}")
    asked = {word: x for word, x in (offered or {}).items() if word in signature.parameters}
    try:
        signature.bind(*[None] * positional, **{**asked, **kwargs})
    except TypeError as error:
        advice = f" Give it in {key}." if "missing" in str(error) else ""
        raise InputError(f"{name}: {error}.{advice}") from None
    return {**asked, **kwargs}


def takes(function: Callable[..., Any], word: str) -> bool:
    parameters = signature_of(function).parameters
    return word in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    try:
        return inspect.signature(function)
    except ValueError:  # Compiled code need not have one.
        return inspect.signature(lambda *args, **kwargs: None)
