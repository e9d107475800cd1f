"""Starting a Unity player, or waiting for the editor, with the mlagents-envs client."""

from __future__ import annotations

import os
import socket
import subprocess
import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from unittest import mock

from asyncrl.envs.portable.simulation import Recipe
from asyncrl.envs.portable.sources import EDITOR, UNITY
from asyncrl.envs.portable.unity_sensors import adapt_client
from asyncrl.errors import InputError

_EDITOR_PORT, _PLAYER_PORT = 5004, 5005
_EDITOR_SECONDS, _PLAYER_SECONDS = 600, 60
_TRAINING_TIME_SCALE = 20.0
_TRAINING_WINDOW = 84
_QUIT_SECONDS = 1.5


class UnityPlayer:
    """The arguments after the recipe are `env.kwargs`."""

    def __init__(
        self,
        recipe: Recipe,
        base_port: int | None = None,
        no_graphics: bool = False,
        time_scale: float | None = None,
        arguments: Sequence[str] = (),
        parameters: dict[str, float] | None = None,
        max_agents: int = 0,
        discovery_steps: int = 20,
        cameras: Sequence[str] = (),
        width: int | None = None,
        height: int | None = None,
        quality_level: int = 5,
        capture_frame_rate: int = 60,
        target_frame_rate: int | None = None,
    ) -> None:
        _check_client(recipe.name)
        from mlagents_envs import env_utils, environment, exception
        from mlagents_envs.side_channel import engine_configuration_channel as engine_module
        from mlagents_envs.side_channel import environment_parameters_channel as values_module
        from mlagents_envs.side_channel.stats_side_channel import StatsSideChannel

        adapt_client()
        self.max_agents, self.discovery_steps = max_agents, max(0, discovery_steps)
        self.cameras = [cameras] if isinstance(cameras, str) else cameras
        self._process: subprocess.Popen[bytes] | None = None
        is_editor, port = recipe.name == EDITOR, _port(recipe, base_port)
        path = None if is_editor else recipe.name[len(UNITY) :]
        self._program: Any = path and env_utils.validate_environment_path(path)
        if is_editor:
            print(f"Press Play in the Unity editor (port {port}).", file=sys.stderr, flush=True)
        elif not self._program:
            raise InputError(f"there is no Unity build at {path!r}.")
        engine = engine_module.EngineConfigurationChannel()
        side = width or height or (None if recipe.render else _TRAINING_WINDOW)
        if target_frame_rate is None:  # At -1, the player draws as fast as it can.
            target_frame_rate = (recipe.render and capture_frame_rate) or -1
        engine.set_configuration_parameters(
            width=width or side,
            height=height or side,
            quality_level=quality_level,
            time_scale=time_scale or (1.0 if recipe.render else _TRAINING_TIME_SCALE),
            target_frame_rate=target_frame_rate,
            capture_frame_rate=capture_frame_rate,
        )
        self.stats = StatsSideChannel()
        self.parameters = values_module.EnvironmentParametersChannel()
        for key, value in (parameters or {}).items():
            self.parameters.set_float_parameter(key, value)
        try:
            launching = mock.patch.object(env_utils, "launch_executable", self._launch)
            with launching, _listening_on_loopback():
                self.client = environment.UnityEnvironment(
                    path,
                    base_port=port,
                    seed=recipe.seed,
                    no_graphics=no_graphics,
                    timeout_wait=_EDITOR_SECONDS if is_editor else _PLAYER_SECONDS,
                    additional_args=[str(argument) for argument in arguments],
                    side_channels=[engine, self.parameters, self.stats],
                )
        except exception.UnityWorkerInUseException:
            raise InputError(f"port {port} is taken. Set another env.kwargs.base_port.") from None
        except BaseException:
            self._kill()
            raise

    def close(self) -> None:
        """Kill a player that does not quit soon. The client would wait a minute for it."""
        timer = threading.Timer(_QUIT_SECONDS, self._kill)
        timer.start()
        try:
            self.client.close()
        finally:
            timer.cancel()

    def _kill(self) -> None:
        if self._process is not None:
            self._process.kill()

    def _launch(self, path: str, arguments: list[str]) -> subprocess.Popen[bytes]:
        """Start the player in this process group, so that it cannot outlive a killed worker."""
        command = [str(Path(self._program).absolute()), *arguments]
        # The player's gRPC would dial even the loopback address through a proxy.
        variables = {k: x for k, x in os.environ.items() if not k.lower().endswith("_proxy")}
        try:
            self._process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=variables)
        except OSError as error:
            raise InputError(f"cannot start {command[0]}: {error.strerror}.") from None
        return self._process


def _listening_on_loopback() -> Any:
    """The client asks gRPC for a port on every interface, and has no option against that."""
    import grpc

    make_server = grpc.server

    def server(*arguments: Any, **options: Any) -> Any:
        made = make_server(*arguments, **options)
        add_port = made.add_insecure_port
        made.add_insecure_port = lambda address: add_port(f"127.0.0.1:{address.split(':')[-1]}")
        return made

    return mock.patch.object(grpc, "server", server)


def _check_client(name: str) -> None:
    try:
        import mlagents_envs.environment  # noqa: F401
    except (ImportError, TypeError):  # The second is protobuf's refusal of old generated code.
        raise InputError(
            f"{name} needs mlagents-envs, which does not work beside TensorFlow. Install "
            "mlagents-envs==0.28.0 'protobuf<3.21' 'numpy<1.24' 'pillow<13' in a virtual "
            "environment of its own, and give that one's interpreter as --env-python."
        ) from None


def _port(recipe: Recipe, base: int | None) -> int:
    context = recipe.context
    offset = context["worker_index"] + context["env_index"] * context["worker_count"]
    if recipe.name == EDITOR:
        return _EDITOR_PORT if base is None else base
    if context["run_mode"] == "eval":  # The run may still be training.
        with socket.socket() as free:
            free.bind(("127.0.0.1", 0))
            return free.getsockname()[1]
    return (_PLAYER_PORT if base is None else base) + offset
