"""Serves what a program reads besides the answers to its calls.

`entropy` serves clocks and random values, `recorded_variables` the environment, and
`recorded_files` the files, which `file_restore` writes into the scratch folder.
"""
