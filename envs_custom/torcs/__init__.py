"""TORCS, the racing simulator: Debian's package through a robot of ours, or a patched one over SCR's protocol."""
