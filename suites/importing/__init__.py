"""Other tools' results, as baselines."""
