"""Why something does not run on a tape."""


class UnsupportedError(Exception):
    """It cannot be compiled, and runs in torch. The message says why, for the user."""


class StaleTapeError(RuntimeError):
    """A tape has gone on computing what its function no longer does."""
