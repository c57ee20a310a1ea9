"""Simulators that compiled loops can step. See `common/simulators.py`."""
