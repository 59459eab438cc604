"""Hooks on psycopg 3 and psycopg2, the two drivers that are built on libpq.

Their compiled code takes results only from libpq, which takes them only from a socket. So in a
replay a connection is a *stand-in*, whose socket leads to a responder in this process. A hook
matches each statement in the caller's thread or task, hands the answer to the responder, and then
lets the driver send the statement as usual.

- Shared: `answers` has the stored form, `statements` opens and ends nodes, `stand_in` finds a
  statement's answer in a replay, and `responder` sends it.
- psycopg 3: `psycopg_hooks`, with `psycopg_connections`, `psycopg_pipelines` and `psycopg_pools`.
- psycopg2: `psycopg2_hooks`, with `psycopg2_connections` and `psycopg2_parameters`.
"""
