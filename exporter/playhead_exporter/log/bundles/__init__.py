"""Bundles: files that hold a run with the proofs to verify it without its log.

Read `layout` (the file format), then `writer` (`write_bundle`) and `derived`. A bundle made with
the private key has a *signed list*: a statement that it holds all of its runs' entries.
"""
