# The agent must name the suit of a card that it saw some steps ago, so it needs a memory.
# Install the environment first: pip install popgym
env: popgym:popgym-RepeatPreviousEasy-v0
algo:
  name: ppo
  gamma: 0.5
  rollout_length: 32
network: {lstm: true, hidden: [32], lstm_units: 32}
optimizer.learning_rate: 3e-3
steps: 150k
stop_at_return: 0.9
