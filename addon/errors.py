"""The exception for errors that a user can correct. Any other exception is a bug and shows a traceback."""


class CubelightError(Exception):
    """The message is one line that states the cause and, if there is one, the fix."""
