"""Playhead's pytest plugin.

pytest loads it in every project, so it is a package of its own, and imports `playhead` only once a
test or a recording shows that the project uses it.
"""
