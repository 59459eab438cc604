"""Hooks on PostgreSQL's drivers, and the wire format that they share.

Each hook records the raw results that its driver receives. In a replay it turns them back into the
server's messages, from which the real driver builds its own rows and errors.

The hooks are in `libpq/`, for psycopg 3 and psycopg2, and in `asyncpg/`. The modules here are pure:
`values.py` converts one value between the wire and the stored form, `messages.py` reads and writes
the protocol's messages, and `results.py` converts a whole result.
"""
