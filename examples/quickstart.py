"""Train on CartPole, evaluate the result, and then use the agent in an ordinary Gymnasium loop.

python examples/quickstart.py [STEPS]
"""

import sys

import gymnasium

import asyncrl

steps = sys.argv[1] if len(sys.argv) > 1 else "300k"
run = asyncrl.train(env="CartPole", algo="a3c", workers=2, steps=steps)

result = asyncrl.evaluate(run.best_checkpoint, episodes=10)
print(f"Ten episodes: {result.mean:.0f} ± {result.std:.0f}")

agent = asyncrl.load(run.best_checkpoint)
env = gymnasium.make("CartPole-v1")
observation, _ = env.reset()
agent.reset()
score, ended = 0.0, False
while not ended:
    observation, reward, terminated, truncated, _ = env.step(agent.act(observation))
    score += reward
    ended = terminated or truncated
print(f"One more, by hand: {score:.0f}")
