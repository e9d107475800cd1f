"""Plays Unity's side of the ML-Agents protocol, for an interpreter that has mlagents-envs.

Three Pickers are shown a cue, as a vector and as a colour, and get 1 for choosing it. Another one
is masked. An episode has four steps, the third agent's is interrupted, and every one has new ids.
With --steerer, an agent of a second team asks at every other step, and gets its first number.
With --turns, the Pickers are silent when it asks.
"""

import argparse
import io
import itertools
import random
from pathlib import Path

import grpc
from mlagents_envs.communicator_objects import command_pb2, observation_pb2
from mlagents_envs.communicator_objects.unity_message_pb2 import UnityMessageProto
from mlagents_envs.communicator_objects.unity_to_external_pb2_grpc import UnityToExternalProtoStub
from PIL import Image

PICKER, STEERER = "Picker?team=0", "Steerer?team=1"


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
        if self.options.turns and self.time % 2 == 0:
            return self.steer(output)
        for action in actions[STEERER].value:
            self.steering += action.continuous_actions[0]
        for seat, action in enumerate(actions[PICKER].value):
            [choice], cue = action.discrete_actions, self.cues[seat]
            assert choice != (cue + 1) % 3, "a masked action"
            reward = float(choice == cue)
            if self.time % 4 == 0:
                self.ask(output, self.ids[seat], reward, done=True, max_step_reached=seat == 2)
                self.ids[seat], reward = next(self.numbers), 0
            self.cues[seat] = self.ask(output, self.ids[seat], reward)
        return self.steer(output)

    def ask(self, output, number, reward, **ending):
        cue, picture = random.randrange(3), io.BytesIO()
        info = output.agentInfos[PICKER].value.add(id=number, reward=reward, **ending)
        info.action_mask.extend(option == (cue + 1) % 3 for option in range(3))
        info.observations.add(shape=[3]).float_data.data.extend(i == cue for i in range(3))
        Image.new("RGB", (10, 8), tuple(200 * (i == cue) for i in range(3))).save(picture, "PNG")
        info.observations.add(
            shape=[8, 10, 3],
            compression_type=observation_pb2.PNG,
            compressed_data=picture.getvalue(),
        )
        return cue

    def steer(self, output):
        if self.options.steerer and self.time % 2 == 0:
            info = output.agentInfos[STEERER].value.add(id=0, reward=self.steering)
            info.observations.add(shape=[1]).float_data.data.append(self.time)
            self.steering = 0.0


def describe_behaviours(message):
    brains = message.unity_output.rl_initialization_output.brain_parameters
    picker = brains.add(brain_name=PICKER).action_spec
    picker.num_discrete_actions = 1
    picker.discrete_branch_sizes.append(3)
    brains.add(brain_name=STEERER).action_spec.num_continuous_actions = 2


def new_message():
    message = UnityMessageProto()
    message.header.status = 200
    return message


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--mlagents-port", type=int)
    parser.add_argument("--steerer", action="store_true")
    parser.add_argument("--turns", action="store_true")
    options = parser.parse_args()
    Path(f"port-{options.mlagents_port}").touch()
    channel = grpc.insecure_channel(
        f"127.0.0.1:{options.mlagents_port}", [("grpc.enable_http_proxy", 0)]
    )
    exchange, hello = UnityToExternalProtoStub(channel).Exchange, new_message()
    about = hello.unity_output.rl_initialization_output
    about.communication_version, about.capabilities.baseRLCapabilities = "1.5.0", True
    welcome = exchange(hello, timeout=200, wait_for_ready=True)
    random.seed(welcome.unity_input.rl_initialization_input.seed)
    scene, message = Scene(options), new_message()
    while (reply := exchange(message)).header.status == 200:
        order, message = reply.unity_input.rl_input, new_message()
        if order.command == command_pb2.RESET:
            describe_behaviours(message)
            scene.reset(message.unity_output.rl_output)
        else:
            scene.step(message.unity_output.rl_output, order.agent_actions)


if __name__ == "__main__":
    try:
        main()
    except grpc.RpcError as error:  # The trainer may close its port before its farewell is out.
        if error.code() not in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED):
            raise
