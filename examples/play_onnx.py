"""Run one episode with an exported policy. This needs onnxruntime and Gymnasium, but not asyncrl.

python play_onnx.py acrobot.onnx Acrobot-v1
"""

import sys

import gymnasium
import onnxruntime

policy, env = onnxruntime.InferenceSession(sys.argv[1]), gymnasium.make(sys.argv[2])
observation, _ = env.reset(seed=0)
score, is_over = 0.0, False
while not is_over:
    [actions] = policy.run(["action"], {"observation": observation[None]})
    observation, reward, terminated, truncated, _ = env.step(actions[0])
    score, is_over = score + reward, terminated or truncated
print(f"return {score:g}")
