"""Where a role's networks run: on which device, and with how many threads."""

from pathlib import Path
from typing import Any, NamedTuple

from asyncrl.backend.calls import session_config
from asyncrl.backend.framework import tf
from asyncrl.errors import InputError, install_command

_CPU_INFO = Path("/proc/cpuinfo")
_BFLOAT16_FLAGS = {"avx512_bf16", "amx_bf16"}


class ComputeDevice(NamedTuple):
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

    def in_bfloat16(self) -> "ComputeDevice":
        """The same device, in bfloat16 if it is a CPU that has instructions for it."""
        flags = set(_CPU_INFO.read_text().split())
        return self._replace(bfloat16=self.kind == "CPU" and bool(flags & _BFLOAT16_FLAGS))


CPU = ComputeDevice("CPU", 0, 1)


def find_device(role: str, device: str, threads: int, turn: int = 0) -> ComputeDevice:
    """A plain "gpu" is chosen by `turn`. Finding a GPU starts CUDA, which a fork cannot share."""
    kind, _, number = device.upper().partition(":")
    if kind == "CPU":
        return ComputeDevice(kind, int(number or 0), threads)
    gpus = len(tf.config.list_physical_devices("GPU"))
    if int(number or 0) >= gpus:
        command = install_command("tensorflow[and-cuda]")
        hint = "" if gpus else f" Install a driver, and run: {command}"
        raise InputError(
            f"resources.{role}_device is {device}, but TensorFlow sees {gpus} GPU(s) here.{hint}"
        )
    return ComputeDevice(kind, int(number) if number else turn % gpus, threads)
