"""Hooks on web frameworks, which make each request a run, and hand it over again in a replay.

`frameworks` says what is hooked. `asgi` and `wsgi` each observe one request, whether it comes from
a server or from a recording, and share `exchange`. `applications` names the application, so that a
replay can import it. `queues` keeps a shared worker out of the run that happened to start it.
"""
