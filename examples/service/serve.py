"""Starts the service on port 8000, or PORT. Without OPENAI_API_KEY, a script plays the model."""

import os
import threading
from http.server import ThreadingHTTPServer

import uvicorn
from scripted_model import ScriptedModel

if "OPENAI_API_KEY" not in os.environ:
    model = ThreadingHTTPServer(("127.0.0.1", 0), ScriptedModel)
    threading.Thread(target=model.serve_forever, daemon=True).start()
    os.environ["OPENAI_BASE_URL"] = f"http://127.0.0.1:{model.server_port}/v1"
    os.environ["OPENAI_API_KEY"] = "scripted"
uvicorn.run("app:app", port=int(os.environ.get("PORT", "8000")))
