"""Malmo's mission XML, read into plain data. Its meaning follows Malmo 0.37.0."""
