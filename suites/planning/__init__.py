"""From a suite to the specs of its runs. `plan.py` is the way in."""
