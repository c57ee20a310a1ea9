"""What the algorithms inherit, and what they declare to the runner."""
