"""Kernels and intrinsics that kernels of any folder may call."""
