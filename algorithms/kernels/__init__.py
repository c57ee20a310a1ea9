"""Compiled loops for what is no part of a network or a loss, and so not on a tape."""
