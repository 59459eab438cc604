"""Bundles: files that hold a run with the proofs to verify it without its log.

Read `layout` (the file format), then `writer` (`write_bundle`) and `derived`.
"""
