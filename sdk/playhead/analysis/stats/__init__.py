"""`playhead stats`: how often runs fail, in which ways, and what they cost.

The entry point is `totals.count`, which reads each run with `failures.py` and `tokens.py`.
"""
