"""The base of the errors that Playhead reports to its user."""


class PlayheadError(Exception):
    """Something could not be done. The message gives the cause and the remedy."""
