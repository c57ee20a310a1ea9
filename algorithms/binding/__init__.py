"""Puts SB3's policies on tapes."""
