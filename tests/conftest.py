import gc
import os

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

import playhead
from playhead.boundary.scope import ProcessState
from playhead.recorder.startup import Startup
from playhead.runtime import backends, record_session
from tests.support import witness
from tests.support.server import Server

_AMBIENT = (
    "PLAYHEAD_",
    "OTEL_",
    "OPENAI_",
    "ANTHROPIC_",
    "AZURE_",
    "AWS_",
    "GEMINI_",
    "GOOGLE_",
    "LANGCHAIN_",
    "LANGSMITH_",
)
_PROXIES = ("http_proxy", "https_proxy", "all_proxy")

# These libraries would otherwise look for a network as they load.
_OFFLINE = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "ANONYMIZED_TELEMETRY": "false",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "true",
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
}
os.environ.update(_OFFLINE)


@pytest.fixture(autouse=True)
def config(tmp_path, monkeypatch):
    """Gives each test a folder and a user of its own, and a process that is not recording."""
    for name in list(os.environ):
        if (name.startswith(_AMBIENT) and name not in _OFFLINE) or name.lower() in _PROXIES:
            monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.chdir(tmp_path)
    yield tmp_path / "config"
    playhead.flush()
    ProcessState.scope = record_session._State.settings = None
    record_session._State.sinks.clear()
    backends._shippers.clear()
    Startup._instance = None


@pytest.fixture(autouse=True)
def _witness(monkeypatch):
    with witness.watching() as path:
        monkeypatch.setenv("WITNESS", path)
        yield


@pytest.fixture
def log(tmp_path):
    """Records into `.playhead` in the test's folder."""
    playhead.init()
    return tmp_path / ".playhead"


@pytest.fixture
def signing_key():
    """A private key that the user manages, as PEM text."""
    form = Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()
    return Ed25519PrivateKey.generate().private_bytes(*form).decode()


@pytest.fixture
def full_stack():
    """For tests that reach the recursion limit, where collecting garbage breaks its finalizers."""
    gc.disable()
    yield
    gc.enable()


@pytest.fixture
def server():
    """An HTTP server on loopback. Set `server.respond`, and call `stop()` before a replay."""
    with Server() as running:
        yield running
