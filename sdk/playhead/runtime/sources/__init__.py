"""Finds and loads recordings from logs, bundles and span files.

Start at `load` (one run) or `search` (many, narrowed by `filters`). Both use the `RunSource`
interface in `locations`, which logs, bundles, `span_files` and `journals` implement. `linked_runs`
then adds the runs of child processes.
"""
