"""Environments written here, as plain Gymnasium classes. They are registered as `rlathlon/Name-v0`."""
