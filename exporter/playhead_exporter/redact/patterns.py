"""Regular expressions that cost nothing until they are used."""

import re

from playhead_exporter.redact.caching import Cached


class Pattern:
    """Compiles on first use: most processes never meet most kinds of secret."""

    def __init__(self, source: str) -> None:
        self._source = source

    @Cached
    def re(self) -> re.Pattern[str]:
        return re.compile(self._source, re.ASCII)
