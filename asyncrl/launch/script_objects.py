"""Classes and functions that a script passes where a command would take their import paths."""

import io
import pickle
import re
import sys
from types import CodeType
from typing import Any

import cloudpickle

from asyncrl import imports
from asyncrl.config.presets import Layer
from asyncrl.errors import InputError
from asyncrl.launch.fingerprint import fingerprint, loaded

_KEYS = {
    "env": ("name",),
    "algo": ("name", "noise"),
    "network": ("name", "critic"),
    "optimizer": ("name",),
    "replay": ("name",),
}
_NAME = re.compile(rf"{imports.IN_SCRIPT}[\w.-]+")
_snapshots: dict[str, tuple[Any, bytes]] = {}
"""Each thing that has been given a name, and its pickle from that moment."""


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
    """Returns its import path, or else pickles it under a name that has its fingerprint."""
    if isinstance(thing, str) and thing.startswith(imports.IN_SCRIPT):
        thing = loaded(thing) or thing
    is_instance = not isinstance(thing, type)
    if is_instance and (hasattr(thing, "action_space") or hasattr(thing, "trainable_variables")):
        raise InputError(
            f"each worker makes its own {type(thing).__name__}, so pass a function that makes one."
        )
    if not callable(thing):
        return thing
    path = imports.path_of(thing)
    is_findable = loaded(path) is thing
    if is_findable and not path.startswith(imports.IN_SCRIPT):
        return path
    if not path.startswith(imports.IN_SCRIPT) and (exported := _exported_as(thing)):
        return exported
    if not is_findable:
        path = imports.IN_SCRIPT + getattr(thing, "__name__", type(thing).__name__).strip("<>")
    pickled = _pickled(thing)
    name = f"{path}-{fingerprint(thing)}"
    _snapshots[name] = (thing, pickled)
    imports.pickled_objects[name], imports.originals[name] = pickled, thing
    return name


def register_named_in(content: Any, exact: Any = None, trust: bool = True) -> dict[str, bytes]:
    """Find what stored settings name of this script, as it was when it got that name.

    With `trust`, this script may also have defined it anew. If `exact` names it too, it must
    not have changed.
    """
    names = set(_NAME.findall(repr(content)))
    for name in names:
        path, _, digest = name.partition("-")  # Version 1 gave most names no fingerprint.
        if name in _snapshots:
            thing, pickled = _snapshots[name]
            thing = thing if _still_has(thing, digest) else _Apart(io.BytesIO(pickled)).load()
        elif trust and callable(thing := loaded(path)):
            pickled = _pickled(thing)
            if digest and name in _NAME.findall(repr(exact)) and not _still_has(thing, digest):
                raise InputError(
                    f"{path} is not as it was in training: its code, or a value that it uses, has "
                    "changed. To use it as it is now, pass the environment again as env=. To "
                    "resume with a changed wrapper, give env.wrappers again."
                )
        else:
            imports.pickled_objects.pop(name, None)
            continue
        imports.pickled_objects[name], imports.originals[name] = pickled, thing
    return {name: code for name, code in imports.pickled_objects.items() if name in names}


def _pickled(thing: Any) -> bytes:
    try:
        _WithFileNames(stream := io.BytesIO()).dump(thing)
    except Exception as error:
        raise InputError(f"{thing!r} cannot be sent to the workers: {error}.") from None
    return stream.getvalue()


class _WithFileNames(cloudpickle.Pickler):
    """cloudpickle hides where code comes from, and a traceback would then not show its lines."""

    def reducer_override(self, thing: Any) -> Any:
        if not isinstance(thing, CodeType):
            return super().reducer_override(thing)
        make, fields = self.dispatch_table[CodeType](thing)
        return make, tuple(thing.co_filename if x == "<dynamic-code>" else x for x in fields)


def _still_has(thing: Any, digest: str) -> bool:
    try:
        return fingerprint(thing) == digest
    except Exception:  # It has come to use something that cannot be pickled.
        return False


class _Apart(pickle.Unpickler):
    """cloudpickle knows the script's live classes by their ids, and would rewrite them."""

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        if name in ("_make_skeleton_class", "_make_skeleton_enum"):
            return lambda *given: found(*given[:-2], f"copy of {given[-2]}", given[-1])
        return found


def _exported_as(thing: Any) -> str | None:
    """For what a library's function has made, as PettingZoo's factories are."""
    paths = [
        f"{module}:{name}"
        for module, content in sys.modules.copy().items()
        for name, value in list(getattr(content, "__dict__", {}).items())
        if value is thing and not (module.startswith("_") or name.startswith("_"))
    ]
    return min(paths, key=len, default=None)
