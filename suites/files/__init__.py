"""Reading a suite file, its overrides, and RL Zoo's files."""
