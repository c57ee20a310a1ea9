"""What we add to SB3's replay buffers."""
