# Three agents must cover three landmarks. They share one policy.
# Install the environment first: pip install mpe2
# To give each agent a separate policy: asyncrl-train --config spread.yaml --set env.policies=each
env: mpe2.simple_spread_v4:parallel_env
algo:
  name: ppo
  gamma: 0.9
best_episodes: 100
steps: 300k
