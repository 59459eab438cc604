"""Hooks on ORMs. They record no queries: the hooks on the drivers below them do that.

They make a run's queries depend only on what the run does, and not on its process: on whether a
pool or a cache was warm, on memory addresses, or on when Playhead was started. `process_state` has
what SQLAlchemy's and Django's hooks share.
"""
