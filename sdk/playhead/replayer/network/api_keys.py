"""The variables that hold providers' API keys, and the placeholder that a replay puts in them."""

from __future__ import annotations

from dataclasses import dataclass
from ipaddress import ip_address
from urllib.parse import urlsplit

from playhead.boundary.http import HttpRequest

PLACEHOLDER = "playhead-replay-placeholder"
"""A fake API key, which must never be sent to a provider. With `-NAME` after it, it is the fake
value of the variable NAME."""


@dataclass(frozen=True)
class ProviderKeys:
    """The environment variables from which one provider's clients take their credentials."""

    key: str
    """The main variable. The official client needs it, an alternative or a keyless mode."""
    alternatives: tuple[str, ...] = ()
    """Variables with other secrets that the official client accepts in place of `key`."""
    keyless_modes: tuple[str, ...] = ()
    """Variables, not secret, that make the official client authenticate without a key."""
    of_other_clients: tuple[str, ...] = ()
    """Variables with secrets that only third-party clients read."""


AWS = ProviderKeys("AWS_ACCESS_KEY_ID", ("AWS_BEARER_TOKEN_BEDROCK",), ("AWS_PROFILE",))
PROVIDERS = (
    ProviderKeys("OPENAI_API_KEY"),
    ProviderKeys(
        "AZURE_OPENAI_API_KEY", ("AZURE_OPENAI_AD_TOKEN",), of_other_clients=("AZURE_API_KEY",)
    ),
    ProviderKeys("ANTHROPIC_API_KEY", ("ANTHROPIC_AUTH_TOKEN",)),
    ProviderKeys(
        "GEMINI_API_KEY",
        ("GOOGLE_API_KEY",),
        keyless_modes=("GOOGLE_GENAI_USE_VERTEXAI",),
        of_other_clients=("GOOGLE_GENERATIVE_AI_API_KEY",),
    ),
    AWS,
)


def is_local(request: HttpRequest) -> bool:
    """Return whether a request goes to localhost, where a model seldom needs an API key."""
    host = urlsplit(request.url).hostname or ""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
