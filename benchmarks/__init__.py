"""Measurements of speed, memory and baselines. Each module runs with `python -m`."""
