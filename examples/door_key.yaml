# The agent must fetch a key, open a door and reach the goal.
# Install the environment first: pip install minigrid
env:
  name: minigrid:MiniGrid-DoorKey-5x5-v0
  # The wrapper removes the mission from the observation, because asyncrl cannot read text.
  wrappers: [minigrid.wrappers:ImgObsWrapper]
algo: ppo
steps: 150k
stop_at_return: 0.9
