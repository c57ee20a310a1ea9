"""Suite files, presets, the plan, and running it on worker processes."""
