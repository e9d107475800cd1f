# Three agents cover three landmarks, with one shared policy. Needs: pip install mpe2
# For a policy each: asyncrl-train --config spread.yaml --set env.policies=each
env: mpe2.simple_spread_v4:parallel_env
algo:
  name: ppo
  gamma: 0.9
best_episodes: 100
steps: 300k
