"""A hook may go in while its library is only half loaded."""

from tests.integrations.clients import exchanges
from tests.support.programs import python, write

PROGRAM = """
    import sys

    import playhead

    playhead.init()

    import asyncio

    import aiohttp, botocore.session, httpx, httpx2, requests

    @playhead.agent
    async def fetch(url):
        for library in (httpx, httpx2, requests):
            library.get(url)
        async with aiohttp.request("GET", url) as got:
            await got.read()
        client = botocore.session.Session().create_client
        keys = {"aws_access_key_id": "unused", "aws_secret_access_key": "unused"}
        athena = client("athena", "us-east-1", endpoint_url=url, **keys)
        athena.start_query_execution(QueryString="select 1")

    asyncio.run(fetch(sys.argv[1]))
    with playhead.replay("last"):
        asyncio.run(fetch(sys.argv[1]))
"""


def test_clients_that_are_imported_after_init_record_and_replay(server):
    done = python(write("agent.py", PROGRAM), server.url)

    assert (done.returncode, done.stderr) == (0, "")
    assert len(exchanges()) == len(server.requests) == 5
