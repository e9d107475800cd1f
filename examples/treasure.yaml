# Settings that this file leaves out take the algorithm's defaults. --dry-run prints them all.
env:
  name: treasure:Treasure
  kwargs:
    size: 6
  max_episode_steps: 50
algo:
  name: dqn
  gamma: 0.9
replay: prioritized
optimizer:
  learning_rate: 2e-3
steps: 40k
