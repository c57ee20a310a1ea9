"""A suite with its results and its code, for a reviewer."""
