import time

import pytest

from tests.support.server import chat, chat_event, event_stream


@pytest.fixture
def model(server, monkeypatch):
    """A model that echoes, slowly if it streams, and a settings service at any other path."""

    def slowly(words):
        for word in words:
            yield chat_event(f"{word} ")
            time.sleep(0.02)
        yield chat_event(None, "stop") + b"data: [DONE]\n\n"

    def respond(request):
        if "chat" not in request.path:
            return {"path": request.path, "count": len(server.requests)}
        said = request.json["messages"][-1]["content"]
        if request.json.get("stream"):
            return event_stream(slowly(said.split()))
        return chat(f"You said: {said}")

    server.respond = respond
    monkeypatch.setenv("BACKEND", server.url)
    return server
