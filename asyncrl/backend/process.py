"""Settings for a whole process, which only asyncrl's own processes apply."""

import ctypes
import gc
import importlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_M_ARENA_MAX = -8


def dedicate_process() -> None:
    """Call this before NumPy is imported."""
    # The parallelism is in the processes, and a thread pool would not survive their fork.
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.setdefault(name, "1")
    # Environments that draw with pygame start its sound too, which complains where there is none,
    # and SDL would turn SIGTERM into an event that nobody reads.
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    os.environ.setdefault("SDL_NO_SIGNAL_HANDLERS", "1")
    # By default glibc returns large blocks to the kernel, and every update faults them in again.
    with suppress(OSError, AttributeError):
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 256 << 20)
        mallopt(_M_ARENA_MAX, 1)  # Else each of gRPC's threads keeps such blocks of its own.


def preload_tensorflow(convolutions: bool) -> None:
    """Import TensorFlow as quickly as it goes, in a state that forked children can share."""
    # oneDNN makes convolutions up to twice as fast, and small dense layers twice as slow.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1" if convolutions else "0")
    # Else a process's first session or server would decide the compute threads of all.
    os.environ.setdefault("TF_OVERRIDE_GLOBAL_THREADPOOL", "1")
    # Of a seat in bfloat16: its three digits are too few for values and logits.
    products = "MatMul,BatchMatMul,BatchMatMulV2,Einsum"
    os.environ["TF_AUTO_MIXED_PRECISION_GRAPH_REWRITE_ALLOWLIST_REMOVE"] = products
    gc.disable()
    try:
        with _hidden("matplotlib"):  # Keras would spend a second on it, for its image galleries.
            importlib.import_module("asyncrl.backend.framework")
    finally:
        # A collection writes to every object that it visits, which would unshare their pages.
        gc.freeze()
        gc.enable()


@contextmanager
def _hidden(module: str) -> Iterator[None]:
    """Make importing a module fail for a while, as if it were not installed."""
    modules: dict[str, Any] = sys.modules
    modules.setdefault(module, None)
    try:
        yield
    finally:
        if modules[module] is None:
            del modules[module]
