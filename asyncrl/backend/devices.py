"""Where a role's networks run: on which device, and with how many threads."""

from pathlib import Path
from typing import Any, NamedTuple

from asyncrl.backend.calls import session_config
from asyncrl.backend.framework import tf
from asyncrl.errors import InputError

_CPU_INFO = Path("/proc/cpuinfo")
_BFLOAT16_FLAGS = {"avx512_bf16", "amx_bf16"}


class Seat(NamedTuple):
    kind: str
    number: int
    threads: int
    bfloat16: bool = False
    """For convolutions. Weights, dense layers and losses stay in float32."""

    @property
    def device(self) -> str:
        return f"/device:{self.kind}:{self.number}"

    def config(self) -> Any:
        config = session_config(compute_threads=self.threads)
        config.device_count[self.kind] = self.number + 1  # A second CPU is a logical device.
        config.gpu_options.allow_growth = True  # Else the first process takes all the memory.
        config.allow_soft_placement = self.kind == "GPU"  # Some operations have no kernel there.
        rewrites = config.graph_options.rewrite_options
        if self.bfloat16:
            rewrites.auto_mixed_precision_onednn_bfloat16 = rewrites.ON
        return config

    def in_bfloat16(self) -> "Seat":
        """If it is a processor that has instructions for that: elsewhere it would be slower."""
        try:
            flags = set(_CPU_INFO.read_text().split())
        except OSError:
            return self
        return self._replace(bfloat16=self.kind == "CPU" and bool(flags & _BFLOAT16_FLAGS))


CPU = Seat("CPU", 0, 1)


def find_seat(role: str, device: str, threads: int, turn: int = 0) -> Seat:
    """A plain "gpu" is the one whose `turn` it is. Asking for one starts CUDA, so no fork after."""
    kind, _, number = device.upper().partition(":")
    if kind == "CPU":
        return Seat(kind, int(number or 0), threads)
    gpus = len(tf.config.list_physical_devices("GPU"))
    if int(number or 0) >= gpus:
        hint = "" if gpus else " It needs a driver and: pip install 'tensorflow[and-cuda]'"
        raise InputError(
            f"resources.{role}_device is {device}, but TensorFlow sees {gpus} GPU(s) here.{hint}"
        )
    return Seat(kind, int(number) if number else turn % gpus, threads)
