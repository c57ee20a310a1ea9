"""Runs a function once without effect, and notes its operators and everything in Python that they depended on."""
