"""Runs torch code, with its gradients and optimiser, as instructions for one compiled loop. Start at `taped.py`."""
