# Fetch a key, open a door, reach the goal. Needs: pip install minigrid
env:
  name: minigrid:MiniGrid-DoorKey-5x5-v0
  wrappers: [minigrid.wrappers:ImgObsWrapper]  # It drops the mission, which is text.
algo: ppo
steps: 150k
stop_at_return: 0.9
