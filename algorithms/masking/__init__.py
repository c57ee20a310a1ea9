"""Keeps a learner to the legal actions."""
