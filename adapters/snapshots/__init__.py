"""Ways to save an environment's state in a checkpoint."""
