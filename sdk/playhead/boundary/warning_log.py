"""Logs each of Playhead's own warnings once, so that the program can carry on undisturbed."""

from __future__ import annotations

import logging
from collections.abc import Iterable

logger = logging.getLogger("playhead")

_MAX_REMEMBERED = 256
_logged: set[str] = set()


def warn_once(message: str, error: BaseException | None = None, *, topic: str = "") -> None:
    """Log a warning, unless one with the same `topic`, or else the same text, was logged."""
    if (topic or message) in _logged or len(_logged) >= _MAX_REMEMBERED:
        return
    _logged.add(topic or message)
    logger.warning("playhead: %s", message)
    if error is not None:
        logger.debug("playhead: the internal error in full", exc_info=error)


def warned_topics() -> list[str]:
    """Return the topics logged so far, for a child process to pass to `count_as_warned`."""
    return list(_logged)


def count_as_warned(topics: Iterable[str]) -> None:
    _logged.update(topics)
