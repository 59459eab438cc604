"""A request that reads SQLite before its first tool call replays without the database."""

import shutil
from pathlib import Path

from tests.support.programs import cli_json, write
from tests.support.services import serving

SERVICE = """
    import contextlib, sqlite3
    import aiosqlite, playhead
    from fastapi import FastAPI

    db = sqlite3.connect("data/shop.db", check_same_thread=False)
    db.executescript("CREATE TABLE items (name)")
    db.executescript("INSERT INTO items VALUES ('tea'), ('jam'), ('oil')")
    left_open = db.cursor()
    FIRST = left_open.execute("VALUES ('first'), ('second')").fetchone()[0]
    shout = playhead.tool(lambda name: name.upper(), name="shout")

    @contextlib.asynccontextmanager
    async def lifespan(app):
        async with aiosqlite.connect("data/shop.db") as app.state.db:
            yield

    app = FastAPI(lifespan=lifespan)

    @app.get("/sync")
    def in_a_thread():
        unfinished = db.execute("SELECT name FROM items").fetchone()
        return [FIRST, *unfinished, *(shout(name) for (name,) in db.execute("SELECT * FROM items"))]

    @app.get("/async")
    async def in_a_task():
        async with app.state.db.execute("SELECT name FROM items") as cursor:
            return shout((await cursor.fetchone())[0])
"""


def test_requests_replay_with_connections_from_the_start_up():
    write("service.py", SERVICE)
    Path("data").mkdir()
    with serving("-m", "uvicorn", "service:app", "--port", "{port}") as service:
        assert service.client.get("/sync").json() == ["first", "tea", "TEA", "JAM", "OIL"]
        assert service.client.get("/async").json() == "TEA"
        runs = service.wait_for_runs(2)
    shutil.rmtree("data")
    for run in runs:
        report = cli_json("replay", run)
        assert (report["proven"], report["notes"]) == (True, [])
