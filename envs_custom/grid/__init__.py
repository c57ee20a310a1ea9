"""Grid worlds drawn in text."""
