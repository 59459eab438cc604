"""Finding the application of a service that is a script, or comes from a factory."""

import pytest

import playhead
from tests.support.programs import cli, write
from tests.support.services import serving, text_of

FACTORY = """
    import os, sys, flask, playhead

    @playhead.tool
    def shout(text):
        return text.upper()

    def create_app(mode, workers=1, password=""):
        app = flask.Flask(__name__)
        app.get("/")(lambda: shout(f"{mode} {workers}"))
        return app

    port = int(os.environ.get("PORT") or sys.argv[-1])
"""


@pytest.mark.parametrize(
    "ending",
    [
        "if __name__ == '__main__': app = create_app('live', 3, 'sesame'); app.run(port=port)",
        "app = create_app('live', 3); app.run(port=port)",
    ],
)
def test_a_script_replays_without_starting_its_server(ending, monkeypatch):
    write("main.py", f"{FACTORY}    {ending}\n")
    with serving("main.py", "{port}") as service:
        assert service.client.get("/").text == "LIVE 3"
        (run,) = service.wait_for_runs(1)
    assert "sesame" not in text_of(playhead.load(run))
    monkeypatch.setenv("PORT", str(service.client.base_url.port))
    assert "digests are equal" in cli("replay", run).stderr
