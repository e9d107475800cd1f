env:
  name: arm:Arm
  max_episode_steps: 50
network:
  name: keypoints:build
  hidden: [128, 128]
# TD3 in its Ape-X form: a central prioritized replay, priorities from the actors, a ladder.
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
