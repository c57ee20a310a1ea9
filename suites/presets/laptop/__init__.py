"""Presets that reach a good score in little CPU time, where the usual ones follow published settings."""
