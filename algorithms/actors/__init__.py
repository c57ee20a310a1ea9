"""What plays episodes for `ParallelDDPG`: in its own process, or in others."""
