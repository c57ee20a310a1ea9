"""Means, intervals and tests."""
