"""Hooks on PyMySQL. Start with `hooks.py`.

A statement's response is recorded as the packets that the driver reads, and stored by `packets.py`
in a readable form. A replay makes packets from that again, and the driver parses them.
"""
