"""Statistics, figures and tables over runs."""
