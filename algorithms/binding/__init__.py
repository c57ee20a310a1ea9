"""Shares a torch policy's memory with the kernels."""
