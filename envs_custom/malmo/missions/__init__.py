"""Our own missions."""
