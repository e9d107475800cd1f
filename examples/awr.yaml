env: CartPole
algo:
  name: awr:AWR
  kwargs: {temperature: 1.0}
steps: 300k
