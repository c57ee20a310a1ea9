"""Where runs happen: the executor, its worker processes, and a cluster."""
