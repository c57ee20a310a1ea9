"""What a plan has a worker find out before anything is trained."""
