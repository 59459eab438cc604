"""The encoding of a text file that any editor or shell may have saved."""

import codecs


def encoding_of(head: bytes) -> str:
    """Tell UTF-8 from UTF-16 by the first bytes of a text that starts with an ASCII character."""
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if head[:1] == b"\0":
        return "utf-16-be"
    return "utf-16-le" if head[1:2] == b"\0" else "utf-8-sig"
