"""The data model of a recording. It records and replays nothing itself.

Read `node.py` (one call) and `recording.py` (one run), then `selectors.py` and `digest.py`.
`values/` converts Python values to the JSON that nodes store, and `difference.py` compares that.
"""
