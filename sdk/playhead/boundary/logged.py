"""A fault inside Playhead is logged once, and the program goes on."""

from __future__ import annotations

import logging

logger = logging.getLogger("playhead")

_MOST_REMEMBERED = 256
_logged: set[str] = set()


def warn_once(message: str, error: BaseException | None = None) -> None:
    if message in _logged or len(_logged) >= _MOST_REMEMBERED:
        return
    _logged.add(message)
    logger.warning("playhead: %s", message)
    if error is not None:
        logger.debug("playhead: the fault in full", exc_info=error)
