"""Settings for a whole process, which only asyncrl's own processes apply."""

import ctypes
import os
from contextlib import suppress

_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3


def dedicate_process() -> None:
    """Call this before NumPy is imported."""
    # The parallelism is in the processes, and a thread pool would not survive their fork.
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.setdefault(name, "1")
    # By default glibc returns large blocks to the kernel, and every update faults them in again.
    with suppress(OSError, AttributeError):
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 256 << 20)
