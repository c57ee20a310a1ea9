"""A run's checkpoints and saved models."""
