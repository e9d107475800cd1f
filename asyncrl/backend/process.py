"""Settings for a whole process, which only asyncrl's own processes apply."""

import ctypes
import gc
import os
import sys
from contextlib import suppress
from typing import Any

from asyncrl.backend.framework import load_tensorflow, tf

_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_M_ARENA_MAX = -8
_ONEDNN = "TF_ENABLE_ONEDNN_OPTS"
_USERS_CHOICE = os.environ.get(_ONEDNN)
_is_dedicated = False


def dedicate_process() -> None:
    """Call this before NumPy is imported."""
    global _is_dedicated
    _is_dedicated = True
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


def hide_gpus(from_everything: bool = False) -> None:
    """Keep TensorFlow's eager context, which takes every GPU's memory, on the CPU.

    A session that asks for a GPU still gets it, and so does an environment's own library, unless
    the GPUs are hidden `from_everything`. Call it after the last fork, since it may start CUDA.
    """
    if _is_dedicated:
        if from_everything:
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        with suppress(RuntimeError):  # The user's module has started that context already.
            tf.config.set_visible_devices([], "GPU")


def choose_onednn(convolutions: bool) -> bool:
    """Choose the kernels for this process and its later children, before they load TensorFlow.

    oneDNN makes convolutions up to twice as fast, and small dense layers twice as slow. A choice
    in the user's environment stays. Returns whether the choice has changed.
    """
    before = os.environ.get(_ONEDNN, "0")
    os.environ[_ONEDNN] = _USERS_CHOICE or str(int(convolutions))
    return os.environ[_ONEDNN] != before


def tune_xla() -> None:
    """For small networks in one thread. Call it before XLA first compiles in this process."""
    if _is_dedicated:
        flags = "--xla_cpu_multi_thread_eigen=false --xla_cpu_prefer_vector_width=512"
        os.environ.setdefault("XLA_FLAGS", flags)


def preload_if_dedicated(convolutions: bool) -> None:
    """A user's own process keeps its garbage collector and its variables as they are."""
    if _is_dedicated and "tensorflow" not in sys.modules:
        choose_onednn(convolutions)
        preload_tensorflow()


def preload_tensorflow() -> None:
    """Load TensorFlow as quickly as possible, in a state that forked children can share."""
    os.environ.setdefault(_ONEDNN, "0")
    # Otherwise the first session or server would decide the compute threads of the whole process.
    os.environ.setdefault("TF_OVERRIDE_GLOBAL_THREADPOOL", "1")
    # The three digits of bfloat16 are too few for values and logits.
    products = "MatMul,BatchMatMul,BatchMatMulV2,Einsum"
    os.environ["TF_AUTO_MIXED_PRECISION_GRAPH_REWRITE_ALLOWLIST_REMOVE"] = products
    # These two are optional, and would take two seconds. An entry of None makes an import fail.
    modules: dict[str, Any] = sys.modules
    skipped = {"matplotlib", "scipy"} - modules.keys()
    modules.update(dict.fromkeys(skipped))
    gc.disable()
    try:
        load_tensorflow()
    finally:
        # A collection writes to every object that it visits, which would unshare their pages.
        gc.freeze()
        gc.enable()
        for name in skipped:
            del modules[name]
