"""Evaluating a checkpoint: the agent, its episodes and their videos."""
