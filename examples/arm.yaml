env:
  name: arm:Arm
  max_episode_steps: 50
network:
  name: keypoints:build
  hidden: [128, 128]
# This is TD3 with the additions of Ape-X. The replay is prioritized, the actors compute the first
# priorities, and `ladder` gives each actor a different amount of noise.
algo:
  name: td3
  gamma: 0.9
  ladder: 4
  noise_start: 0.5
  noise_end: 0.3
replay:
  name: prioritized
  actor_priorities: true
  ratio: 8
  batch_size: 128
optimizer.learning_rate: 2e-3
best_episodes: 100
steps: 50k
