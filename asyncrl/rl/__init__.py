"""Trajectories, and the pure functions of reinforcement learning."""
