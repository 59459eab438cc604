"""The base class of the errors that Playhead reports to its user."""


class PlayheadError(Exception):
    """An operation failed. The message gives the cause and what to do about it."""
