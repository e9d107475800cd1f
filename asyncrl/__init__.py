"""Asynchronous reinforcement learning through a TensorFlow parameter server.

The names in `__all__` are public. The modules below this package are not.
"""

import importlib
from typing import TYPE_CHECKING, Any

from asyncrl.errors import InputError, RunError
from asyncrl.version import __version__

if TYPE_CHECKING:
    from asyncrl.api import evaluate, export, load, train
    from asyncrl.evaluation.agent import Agent
    from asyncrl.evaluation.episodes import Evaluation
    from asyncrl.launch.control import Control
    from asyncrl.master.plan import Run

__all__ = [
    "Agent",
    "Control",
    "Evaluation",
    "InputError",
    "Run",
    "RunError",
    "__version__",
    "evaluate",
    "export",
    "load",
    "train",
]


def __getattr__(name: str) -> Any:
    # On first use, since the commands import this package too and must answer --help quickly.
    if name in __all__:
        return getattr(importlib.import_module("asyncrl.api"), name)
    raise AttributeError(f"module 'asyncrl' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
