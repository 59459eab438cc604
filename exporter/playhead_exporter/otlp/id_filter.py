"""Searches a batch's raw bytes for a run or trace id, so batches without it need no parsing."""

import base64
import re
from dataclasses import dataclass

# Other sources shorten their ids, or have ids that Playhead translates.
_OTLP_LINE = re.compile(rb'\{\s*"(resource_?[A-Za-z]+|batches)"')


@dataclass(frozen=True, slots=True)
class IdFilter:
    """An id or id prefix, in each encoding that a file may use. An empty filter skips nothing."""

    hex: bytes = b""
    raw: bytes = b""
    base64: bytes = b""

    @classmethod
    def of(cls, prefix: str | None) -> "IdFilter":
        if not prefix or not re.fullmatch("[0-9a-fA-F]+", prefix):
            return cls()
        raw = bytes.fromhex(prefix[: len(prefix) // 2 * 2])
        # Six bits make a character. Writers differ on `+` and `/`, so a part without them is used.
        complete = base64.b64encode(raw)[: len(raw) * 8 // 6]
        return cls(prefix.lower().encode(), raw, max(re.split(rb"[+/]", complete), key=len))

    def rules_out_line(self, line: bytes) -> bool:
        return bool(
            self.base64
            and _OTLP_LINE.match(line)
            and self.base64 not in line
            and self.hex not in line.lower()
            # A line that was cut has to be parsed and reported: the id may be in the lost part.
            and line.count(b"{") == line.count(b"}")
        )

    def rules_out_message(self, message: bytes) -> bool:
        return self.raw not in message and self.hex not in message.lower()
