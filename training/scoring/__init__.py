"""Playing a model to score or film it."""
