"""The sensors of a Unity agent: which are cameras, and where their channels are.

Version 3.0 of the Unity package moved the channels from the last axis to the first. Each version of
the client decodes PNG data in only one of these orders, and does not tell what was compressed.
"""

from __future__ import annotations

import io
import re
import struct
from collections.abc import Collection
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from asyncrl.envs.portable import space_codec

_CAMERA_NAMES = ("CameraSensor", "RenderTextureSensor")
"""What Unity's own components call their sensors, unless the user renames them."""
_SPATIAL = 2
"""The protocol's dimension property for a height or a width."""


class Sensor(NamedTuple):
    name: str
    shape: tuple[int, ...]
    """In the order in which the client gives the values."""
    channel_axis: int
    """The axis of the channels in `shape`, if that has three."""
    declared_axis: int
    """The axis of the channels in the shape that the player declares."""
    holds_bytes: bool
    """Whether it is a colour PNG, each of whose values is exactly one byte."""

    def is_camera(self, more_names: Collection[str]) -> bool:
        if len(self.shape) != 3 or self.shape[self.channel_axis] not in (1, 3):
            return False
        return self.holds_bytes or self.name in _CAMERA_NAMES or self.name in more_names

    def space(self, is_camera: bool) -> dict[str, Any]:
        shape = self.read(np.zeros(self.shape, np.float32), is_camera).shape
        if is_camera:
            return space_codec.box(0, 255, shape, np.uint8)
        return space_codec.box(-np.inf, np.inf, shape, np.float32)

    def read(self, values: Any, is_camera: bool) -> Any:
        """A camera becomes bytes with the channels last. Any other sensor is as the player's."""
        if is_camera:
            pixels = np.moveaxis(values, self.channel_axis, 2)
            return np.rint(255 * pixels.clip(0, 1)).astype(np.uint8)
        if self.channel_axis == self.declared_axis:
            return values
        return np.moveaxis(values, self.channel_axis, self.declared_axis)


@lru_cache(maxsize=None)
def adapt_client() -> None:
    """From now on, this process's clients read both orders, and their specs hold `Sensor`s."""
    from mlagents_envs import environment

    read_spec, read_steps = environment.behavior_spec_from_proto, environment.steps_from_proto
    decoded_axis = _decoded_axis()

    def spec_from(brain: Any, agent: Any) -> Any:
        sensors = [_sensor(message, decoded_axis) for message in agent.observations]
        return read_spec(brain, agent)._replace(observation_specs=sensors)

    def steps_from(agents: Any, spec: Any) -> Any:
        for index, sensor in enumerate(spec.observation_specs):
            for agent in agents if sensor.channel_axis != sensor.declared_axis else ():
                agent.observations[index].shape[:] = sensor.shape
        return read_steps(agents, spec)

    environment.behavior_spec_from_proto, environment.steps_from_proto = spec_from, steps_from


def _decoded_axis() -> int:
    """The axis on which the installed client puts the channels of a PNG."""
    from mlagents_envs.rpc_utils import process_pixels
    from PIL import Image

    pixel = io.BytesIO()
    Image.new("RGB", (1, 1)).save(pixel, "PNG")
    return process_pixels(pixel.getvalue(), 3).shape.index(3)


def _sensor(message: Any, decoded_axis: int) -> Sensor:
    name, shape = re.sub(r"^StackingSensor_size\d+_", "", message.name), list(message.shape)
    if len(shape) != 3:
        return Sensor(name, tuple(shape), 0, 0, False)
    axis = _declared_axis(message)
    if not message.compressed_data:
        return Sensor(name, tuple(shape), axis, axis, False)
    channels = shape.pop(axis)
    shape.insert(decoded_axis, channels)
    # The client averages the colours that share a channel, which gives fractions of a byte.
    sources = [x for x in message.compressed_channel_mapping if x >= 0]
    return Sensor(name, tuple(shape), decoded_axis, axis, channels == 3 and len(sources) <= 3)


def _declared_axis(message: Any) -> int:
    is_spatial = [x == _SPATIAL for x in message.dimension_properties]
    if is_spatial in ([False, True, True], [True, True, False]):
        return is_spatial.index(False)
    if message.compressed_data:
        width, height = struct.unpack_from(">II", message.compressed_data, 16)  # The PNG's header.
        return 2 if list(message.shape[:2]) == [height, width] else 0
    return 2 if message.shape[2] in (1, 3) else 0
