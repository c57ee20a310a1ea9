"""The Python side of the compiled loops: it lends them the state of models and environments, and takes it back."""
