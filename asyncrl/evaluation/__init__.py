"""Playing a checkpoint: the agent, its episodes and their pictures."""
