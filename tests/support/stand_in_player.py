"""Plays Unity's side of the ML-Agents protocol, for an interpreter that has mlagents-envs.

Three Pickers are shown a cue, as a vector and as a colour, and get 1 for choosing it. Another one
is masked. An episode has four steps, the third agent's is interrupted, and every one has new ids.
With --steerer, an agent of a second team asks at every other step, and gets its first number.
It has Unity's default discrete branch of size 1 too. With --sensors, the Pickers also have the
sensors of `more_sensors`, and --channels-first gives the order of version 3.0 of the package.

With --hybrid, each Picker also gives a number, which is added to its reward.

With --clocks, there are only agents that each ask at their own period. See `Clocks`.

The file port-NUMBER lists the proxy variables, and whatever the side channels have set.
"""

import argparse
import io
import itertools
import json
import os
import random
import struct
import uuid
from pathlib import Path

import grpc
import numpy as np
from mlagents_envs.communicator_objects import command_pb2, observation_pb2
from mlagents_envs.communicator_objects.unity_message_pb2 import UnityMessageProto
from mlagents_envs.communicator_objects.unity_to_external_pb2_grpc import UnityToExternalProtoStub
from PIL import Image

PICKER, STEERER = "Picker?team=0", "Steerer?team=1"
ENGINE = uuid.UUID("e951342c-4f7e-11ea-b238-784f4387d1f7")
PARAMETERS = uuid.UUID("534c891e-810f-11ea-a9d0-822485860400")
STATS = uuid.UUID("a1d8f7b7-cec8-50f9-b78b-d3e165a78520")
ENGINE_SETTINGS = [
    ("window", "<ii"),
    ("quality", "<i"),
    ("time_scale", "<f"),
    ("target_frame_rate", "<i"),
    ("capture_frame_rate", "<i"),
]
AVERAGE, MOST_RECENT, SUM = range(3)


class Scene:
    def __init__(self, options):
        self.options = options
        self.numbers = itertools.count(1)

    def reset(self, output):
        self.time, self.steering = 0, 0.0
        self.ids = [next(self.numbers) for _ in range(3)]
        self.cues = [self.ask(output, number, 0) for number in self.ids]
        self.steer(output)

    def step(self, output, actions):
        self.time += 1
        for action in actions[STEERER].value:
            assert list(action.discrete_actions) == [0]
            self.steering += action.continuous_actions[0]
        for seat, action in enumerate(actions[PICKER].value):
            [choice], cue = action.discrete_actions, self.cues[seat]
            assert choice != (cue + 1) % 3, "a masked action"
            reward = float(choice == cue) + sum(action.continuous_actions)
            if self.time % 4 == 0:
                self.ask(output, self.ids[seat], reward, done=True, max_step_reached=seat == 2)
                self.ids[seat], reward = next(self.numbers), 0
            self.cues[seat] = self.ask(output, self.ids[seat], reward)
        self.steer(output)

    def ask(self, output, number, reward, **ending):
        cue = random.randrange(3)
        info = output.agentInfos[PICKER].value.add(id=number, reward=reward, **ending)
        info.action_mask.extend(option == (cue + 1) % 3 for option in range(3))
        info.observations.add(shape=[3]).float_data.data.extend(i == cue for i in range(3))
        self.add_image(info, "Eye", np.tile(200 * (np.arange(3) == cue), (8, 10, 1)), is_png=True)
        for sensor in more_sensors() if self.options.sensors else ():
            self.add_image(info, *sensor)
        return cue

    def add_image(self, info, name, values, is_png):
        """The `values` are [H, W, C], and bytes for a PNG."""
        order = [2, 0, 1] if self.options.channels_first else [0, 1, 2]
        sensor = info.observations.add(name=name, shape=values.transpose(order).shape)
        if self.options.sensors:  # Old packages send no properties.
            sensor.dimension_properties.extend([2, 2, 1][axis] for axis in order)
        if is_png:
            picture, colours = io.BytesIO(), np.broadcast_to(values, (*values.shape[:2], 3))
            Image.fromarray(colours.astype(np.uint8)).save(picture, "PNG")
            sensor.compression_type = observation_pb2.PNG
            sensor.compressed_data = picture.getvalue()
        else:
            sensor.float_data.data.extend(values.transpose(order).ravel())

    def steer(self, output):
        if self.options.steerer and self.time % 2 == 0:
            info = output.agentInfos[STEERER].value.add(id=0, reward=self.steering)
            info.observations.add(shape=[1]).float_data.data.append(self.time)
            self.steering = 0.0


def more_sensors():
    ramp = np.arange(18).reshape(2, 3, 3)
    return [
        ("Rear", ramp, True),
        ("CameraSensor", ramp[..., :1], True),
        ("RenderTextureSensor", ramp / 255, False),
        ("Heights", ramp / 4 - 2, False),
        ("Depth", ramp[..., :1], True),
    ]


class Clocks:
    """Agents that are given as BEHAVIOUR:PERIOD:OFFSET, in ticks.

    One sees the tick's parity and the tick, and earns 1 in each tick while its action is the parity
    that it saw. All episodes end at tick 30, which takes an exchange even if nobody asks then.
    """

    def __init__(self, options):
        clocks = (x.split(":") for x in options.clocks)
        self.clocks = [(f"{name}?team=0", int(period), int(at)) for name, period, at in clocks]

    def reset(self, output):
        self.tick, self.asked = 0, []
        self.pay, self.earned = np.zeros((2, len(self.clocks)))
        self.ask(output)

    def step(self, output, actions):
        answers = {name: iter(x.value) for name, x in actions.items()}
        for number in self.asked:
            [choice] = next(answers[self.clocks[number][0]]).discrete_actions
            self.pay[number] = choice == self.tick % 2
        while not output.agentInfos:
            self.tick += 1
            self.earned += self.pay
            record(output, "Clock/Mean", self.tick, AVERAGE)
            record(output, "Clock/Last", self.tick, MOST_RECENT)
            record(output, "Clock/Ticks", 1, SUM)
            if self.tick == 30:
                for number in range(len(self.clocks)):
                    self.report(output, number, done=True)
                self.tick, self.pay[:] = 0, 0
            self.ask(output)

    def ask(self, output):
        self.asked = [
            i for i, (_, period, at) in enumerate(self.clocks) if self.tick % period == at
        ]
        for number in self.asked:
            self.report(output, number)

    def report(self, output, number, **ending):
        infos = output.agentInfos[self.clocks[number][0]].value
        info = infos.add(id=number, reward=self.earned[number], **ending)
        info.observations.add(shape=[2]).float_data.data.extend([self.tick % 2, self.tick])
        self.earned[number] = 0


def record(output, name, value, method):
    """As StatsRecorder.Add does."""
    body = struct.pack(f"<i{len(name)}sfi", len(name), name.encode(), value, method)
    output.side_channel += STATS.bytes_le + struct.pack("<i", len(body)) + body


def settings_in(data):
    while data:
        channel, size = struct.unpack_from("<16si", data)
        body, data = data[20 : 20 + size], data[20 + size :]
        [first] = struct.unpack_from("<i", body)
        if channel == ENGINE.bytes_le:
            name, layout = ENGINE_SETTINGS[first]
            yield name, struct.unpack(layout, body[4:])
        elif channel == PARAMETERS.bytes_le:
            yield body[4 : 4 + first].decode(), struct.unpack("<f", body[-4:])


def describe_behaviours(message, described, is_hybrid):
    """Unity describes a behaviour only when one of its agents first reports."""
    for name in set(message.unity_output.rl_output.agentInfos) - described:
        described.add(name)
        brains = message.unity_output.rl_initialization_output.brain_parameters
        spec = brains.add(brain_name=name).action_spec
        spec.num_continuous_actions, spec.num_discrete_actions = (
            2 if name == STEERER else int(is_hybrid),
            1,
        )
        spec.discrete_branch_sizes.append({PICKER: 3, STEERER: 1}.get(name, 2))


def new_message():
    message = UnityMessageProto()
    message.header.status = 200
    return message


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--mlagents-port", type=int)
    parser.add_argument("--steerer", action="store_true")
    parser.add_argument("--hybrid", action="store_true")
    parser.add_argument("--sensors", action="store_true")
    parser.add_argument("--channels-first", action="store_true")
    parser.add_argument("--clocks", nargs="+")
    options = parser.parse_args()
    notes = {"proxies": [name for name in os.environ if name.lower().endswith("_proxy")]}
    channel = grpc.insecure_channel(
        f"127.0.0.1:{options.mlagents_port}", [("grpc.enable_http_proxy", 0)]
    )
    exchange, hello = UnityToExternalProtoStub(channel).Exchange, new_message()
    about = hello.unity_output.rl_initialization_output
    about.communication_version, about.capabilities.baseRLCapabilities = "1.5.0", True
    welcome = exchange(hello, timeout=200, wait_for_ready=True)
    random.seed(welcome.unity_input.rl_initialization_input.seed)
    scene = (Clocks if options.clocks else Scene)(options)
    message, described = new_message(), set()
    while (reply := exchange(message)).header.status == 200:
        order, message = reply.unity_input.rl_input, new_message()
        if order.side_channel:
            notes.update(settings_in(order.side_channel))
            Path(f"port-{options.mlagents_port}").write_text(json.dumps(notes))
        if order.command == command_pb2.RESET:
            scene.reset(message.unity_output.rl_output)
        else:
            scene.step(message.unity_output.rl_output, order.agent_actions)
        describe_behaviours(message, described, options.hybrid)


if __name__ == "__main__":
    try:
        main()
    except grpc.RpcError as error:  # The trainer may close its port before its farewell is out.
        if error.code() not in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED):
            raise
