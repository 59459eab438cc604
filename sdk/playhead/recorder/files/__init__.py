"""Records the files that a run reads, so that a replay finds them as they were.

Start with `node_files`, which the file hooks call. It updates the run's `file_history`, which reads
files with `file_contents`. `file_rules` lists what is never recorded.
"""
