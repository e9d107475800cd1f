env:
  name: pretrained:Signs
  frame_size: 96
network: pretrained:build
algo:
  name: ppo
  gamma: 0  # A choice has no effect on the next sign.
  batch_size: 128
  rollout_length: 8
optimizer.learning_rate: 3e-3
steps: 6k
