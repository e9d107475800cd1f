"""Classes and functions that a script passes where a command would take their import paths."""

import hashlib
import re
import sys
from functools import reduce
from typing import Any

import cloudpickle

from asyncrl import imports
from asyncrl.config.presets import Layer
from asyncrl.errors import InputError

_KEYS = {
    "env": ("name",),
    "algo": ("name", "noise"),
    "network": ("name", "critic"),
    "optimizer": ("name",),
    "replay": ("name",),
}


def with_names(layer: Layer) -> Layer:
    """The settings with a name in place of each such thing."""
    named = dict(layer)
    for section in _KEYS.keys() & layer.keys():
        keys = _KEYS[section]
        named[section] = {k: name_of(x) if k in keys else x for k, x in layer[section].items()}
    wrappers = named.get("env", {}).get("wrappers")
    if isinstance(wrappers, list | tuple):
        named["env"]["wrappers"] = [
            {**x, "name": name_of(x.get("name"))} if isinstance(x, dict) else name_of(x)
            for x in wrappers
        ]
    return named


def name_of(thing: Any) -> Any:
    """Its import path if it has one. Else it is lent to this process's runs under a new name."""
    if isinstance(thing, str) and thing.startswith(imports.IN_SCRIPT):
        thing = _at(thing) or thing
    is_instance = not isinstance(thing, type)
    if is_instance and (hasattr(thing, "action_space") or hasattr(thing, "trainable_variables")):
        raise InputError(
            f"each worker makes its own {type(thing).__name__}, so pass a function that makes one."
        )
    if not callable(thing):
        return thing
    path = f"{getattr(thing, '__module__', '')}:{getattr(thing, '__qualname__', '')}"
    is_findable = _at(path) is thing
    if is_findable and not path.startswith(imports.IN_SCRIPT):
        return path
    if not path.startswith(imports.IN_SCRIPT) and (exported := _exported_as(thing)):
        return exported
    try:
        pickled = cloudpickle.dumps(thing)
    except Exception as error:
        raise InputError(f"{thing!r} cannot be sent to the workers: {error}.") from None
    if not is_findable or imports.originals.get(path, thing) is not thing:  # Or defined anew.
        stem = getattr(thing, "__name__", type(thing).__name__).strip("<>")
        path = f"{imports.IN_SCRIPT}{stem}-{hashlib.sha256(pickled).hexdigest()[:8]}"
    imports.lent[path], imports.originals[path] = pickled, thing
    return path


def lend_named_in(text: str) -> dict[str, bytes]:
    """What stored settings name of this script: things that it has lent, or else defines."""
    names = set(re.findall(rf"{imports.IN_SCRIPT}[\w.-]+", text))
    for name in names - imports.lent.keys():
        name_of(name)
    return {name: code for name, code in imports.lent.items() if name in names}


def _exported_as(thing: Any) -> str | None:
    """For what a library's function has made, as PettingZoo's factories are."""
    paths = [
        f"{module}:{name}"
        for module, content in sys.modules.copy().items()
        for name, value in list(getattr(content, "__dict__", {}).items())
        if value is thing and not (module.startswith("_") or name.startswith("_"))
    ]
    return min(paths, key=len, default=None)


def _at(path: str) -> Any:
    module, _, name = path.partition(":")
    return reduce(lambda x, key: getattr(x, key, None), name.split("."), sys.modules.get(module))
