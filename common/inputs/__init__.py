"""The user's code and files that a result depends on: which they are, and whether they have changed."""
