"""A digest of a script's class or function: of its code, and of every value that it uses.

A pickle's bytes will not do, because they also hold file names, line numbers and random ids.
"""

import dis
import hashlib
import io
import pickle
import random
import re
from collections.abc import Iterator
from functools import reduce
from sys import modules
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from asyncrl.imports import IN_SCRIPT, path_of

_GENERATORS = (random.Random, np.random.RandomState, np.random.Generator)
_BOOKKEEPING = re.compile(r"_.*_|_abc_impl")


def fingerprint(thing: Any) -> str:
    stream = io.BytesIO()
    try:
        _Describer(stream).dump(thing)
    except (RecursionError, pickle.PicklingError):  # Describing nests more deeply than pickling.
        stream = io.BytesIO(cloudpickle.dumps(thing))
    return hashlib.sha256(stream.getvalue()).hexdigest()[:8]


def loaded(path: str) -> Any:
    """What has that import path in this process, or None."""
    module, _, name = path.partition(":")
    return reduce(lambda x, key: getattr(x, key, None), name.split("."), modules.get(module))


class _Describer(cloudpickle.Pickler):
    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        self._seen: dict[int, int] = {}

    def persistent_id(self, thing: Any) -> Any:
        """What stands for the thing, or None to have it pickled."""
        if type(thing) is str:  # Pickle would note which equal strings are one object.
            return bytearray(thing, "utf-8", "surrogatepass")
        if isinstance(thing, set | frozenset):
            return sorted(re.sub(r" at 0x\w+", "", repr(x)) for x in thing)
        if isinstance(thing, _GENERATORS):  # Their state differs in each process.
            return [type(thing).__name__]
        if isinstance(thing, ModuleType):
            return [thing.__name__]
        if isinstance(thing, CodeType):
            return [bytearray(thing.co_code), list(thing.co_consts), list(thing.co_names)]
        if not isinstance(thing, type | FunctionType):
            return None
        path = path_of(thing)
        if not path.startswith(IN_SCRIPT) and loaded(path) is thing:
            return None
        if id(thing) in self._seen:
            return [self._seen[id(thing)]]
        self._seen[id(thing)] = len(self._seen)
        if isinstance(thing, type):
            own = vars(thing).items()
            members = [[k, x] for k, x in own if _is_code(x) or not _BOOKKEEPING.fullmatch(k)]
            return [path, list(thing.__bases__), members]
        used = {k: thing.__globals__.get(k) for k in _globals_of(thing.__code__)}
        defaults = [thing.__defaults__, thing.__kwdefaults__]
        return [thing.__code__, defaults, thing.__closure__, used]


def _is_code(member: Any) -> bool:
    return isinstance(member, FunctionType | classmethod | staticmethod | property)


def _globals_of(code: CodeType) -> Iterator[str]:
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield instruction.argval
        elif isinstance(instruction.argval, CodeType):
            yield from _globals_of(instruction.argval)
