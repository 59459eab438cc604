"""Playhead's pytest plugin.

pytest loads it in every project, so it is a separate package that imports `playhead` only once a
test or a recording shows that the project uses it. Start at `plugin`, which makes a `case.Case` for
each such test. That runs the body inside a `replayed_test` or a `recorded_test`.
"""
