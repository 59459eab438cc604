"""Identifies the provider of a model call from its host and path."""

_BY_DOMAIN = {
    "openai.com": "openai",
    "openai.azure.com": "azure.ai.openai",
    "cognitiveservices.azure.com": "azure.ai.openai",
    "ai.azure.com": "azure.ai.inference",
    "anthropic.com": "anthropic",
    "generativelanguage.googleapis.com": "gcp.gemini",
    "cohere.ai": "cohere",
    "cohere.com": "cohere",
    "deepseek.com": "deepseek",
    "groq.com": "groq",
    "mistral.ai": "mistral_ai",
    "moonshot.ai": "moonshot_ai",
    "perplexity.ai": "perplexity",
    "x.ai": "x_ai",
}


def provider_at(host: str, path: str) -> str | None:
    """Return the provider's name in the GenAI conventions, or None if the address shows none."""
    labels = host.lower().partition(":")[0].rstrip(".").split(".")
    for size in (3, 2):
        if provider := _BY_DOMAIN.get(".".join(labels[-size:])):
            return provider
    if labels[0].endswith("aiplatform") or "/publishers/" in path:
        return "gcp.vertex_ai"
    if labels[0].startswith("bedrock") or "/model/" in path:
        return "aws.bedrock"
    if "/openai/deployments/" in path:
        return "azure.ai.openai"
    return None
