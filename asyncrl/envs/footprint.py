"""How much memory an environment takes, as far as building one copy shows."""

import ctypes
import gc
from contextlib import suppress
from typing import NamedTuple

import psutil


class Footprint(NamedTuple):
    """In bytes."""

    shared: int = 0
    """What a process keeps for all its copies, such as modules and cached data."""
    each_copy: int = 0


def memory_in_use() -> int:
    """Of this process and of those that it has started, without mapped files."""
    gc.collect()
    with suppress(AttributeError):  # Only glibc keeps freed blocks in this way.
        ctypes.CDLL(None).malloc_trim(0)
    total, own = 0, psutil.Process()
    for process in [own, *own.children(recursive=True)]:
        with suppress(psutil.Error):
            memory = process.memory_info()
            total += (
                memory.rss - memory.shared if process is own else process.memory_full_info().uss
            )
    return total
