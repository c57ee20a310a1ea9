"""The compiled loop that executes a tape. It is the same for every tape, so it is compiled once."""
