"""Kinds of task that several families build on, and that users' own code becomes."""
