"""A fault inside Playhead is logged once, and the program goes on."""

from __future__ import annotations

import logging
from collections.abc import Iterable

logger = logging.getLogger("playhead")

_MAX_REMEMBERED = 256
_logged: set[str] = set()


def warn_once(message: str, error: BaseException | None = None, *, topic: str = "") -> None:
    """Warnings that have the same `topic` count as one."""
    if (topic or message) in _logged or len(_logged) >= _MAX_REMEMBERED:
        return
    _logged.add(topic or message)
    logger.warning("playhead: %s", message)
    if error is not None:
        logger.debug("playhead: the fault in full", exc_info=error)


def warned() -> list[str]:
    """What has been said, for a child process that need not say it again."""
    return list(_logged)


def count_as_warned(topics: Iterable[str]) -> None:
    _logged.update(topics)
