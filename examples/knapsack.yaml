env:
  name: knapsack:Knapsack
  reward_scale: 1
algo: ppo
optimizer.learning_rate: 1e-3
steps: 100k
