env: knapsack:Knapsack
algo: ppo
steps: 100k
