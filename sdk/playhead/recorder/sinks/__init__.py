"""Sinks: the destinations of a run's nodes. Start with `base`, which defines the interface.

`log` is the default. It adds each node to the `backlog`, which writes it to a journal (see
`journal_records`); the `sealer` thread later signs it into the log. `backend` also sends nodes
through an `export_queue` to an OTLP endpoint, or to the application's `tracer_provider`.
"""
