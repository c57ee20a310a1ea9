"""What the user sees: progress on standard error, tables on standard output."""
