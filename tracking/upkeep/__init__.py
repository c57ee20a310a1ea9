"""Tidying a store, and taking in another."""
