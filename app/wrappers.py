"""Gymnasium wrappers for use with `rlathlon.algorithms`. Suites add them where they are needed."""

from rlathlon.adapters.wrappers.plain_spaces import PlainSpaces

__all__ = ["PlainSpaces"]
