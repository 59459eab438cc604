"""Regular expressions that cost nothing until they are used."""

import re
from functools import cached_property


class Pattern:
    """Compiles on first use: most processes never meet most kinds of secret."""

    def __init__(self, source: str) -> None:
        self._source = source

    @cached_property
    def re(self) -> re.Pattern[str]:
        return re.compile(self._source, re.ASCII)
