env:
  name: CartPole
  wrappers: [hidden_velocity:PositionsOnly]
algo:
  name: ppo
  rollout_length: 32
network: {hidden: [32], lstm_units: 32}
optimizer.learning_rate: 2e-3
steps: 400k
