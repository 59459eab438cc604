"""`playhead view`: a web page that shows runs, served on loopback or written as one HTML file.

The entry points are in `server.py` and `static.py`. Both load runs through `catalog.py`, turn them
into JSON with `outline.py` and `envelopes.py`, and pack that with `pool.py`. `page.py` builds the
document. Its JavaScript starts at `scripts/main.js`, and has no build step.
"""
