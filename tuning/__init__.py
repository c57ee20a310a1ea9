"""Optuna studies whose trials are sets of ordinary runs, and the final test of their winner."""
