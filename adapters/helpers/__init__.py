"""Steps some of a run's environments in other processes, for a run that has several cores."""
