import subprocess
import sys

import pytest

from playhead.dialects import DIALECTS, by_name, read_request, recognise

CHAT = {"model": "m", "messages": []}
CLAUDE = {"anthropic_version": "1", "messages": []}
VERTEX = "/v1/projects/p/locations/l/publishers"
PROFILE = "arn:aws:bedrock:us-east-1:1:application-inference-profile/abc"


@pytest.mark.parametrize(
    ("path", "body", "name", "model"),
    [
        ("/v1/chat/completions", CHAT, "openai.chat", "m"),
        ("/chat/completions/", CHAT, "openai.chat", "m"),
        ("/v1/chat/completions", "not JSON", "openai.chat", None),
        ("/openai/deployments/d/chat/completions", None, "openai.chat", "d"),
        ("/v1/responses", {"model": "m", "input": "hi"}, "openai.responses", "m"),
        ("/v1/responses", {"prompt": {"id": "pmpt_1"}}, "openai.responses", None),
        ("/openai/v1/responses", None, "openai.responses", None),
        ("/v1/embeddings", {"model": "m", "input": ["hi"]}, "openai.embeddings", "m"),
        ("/openai/deployments/d/embeddings", {"input": "hi"}, "openai.embeddings", "d"),
        ("/v1/completions", {"model": "m", "prompt": "hi"}, "openai.completions", "m"),
        ("/v1/messages", CHAT, "anthropic.messages", "m"),
        (f"{VERTEX}/anthropic/models/c@1:streamRawPredict", CLAUDE, "anthropic.messages", "c@1"),
        ("/model/anthropic.c-v1:0/invoke", CLAUDE, "anthropic.messages", "anthropic.c-v1:0"),
        ("/v1beta/models/g:generateContent", None, "gemini.generate", "g"),
        (f"{VERTEX}/google/models/g:streamGenerateContent", {}, "gemini.generate", "g"),
        ("/v1beta/models/e:batchEmbedContents", {}, "gemini.embeddings", "e"),
        (f"{VERTEX}/google/models/embedding-5:predict", {}, "gemini.embeddings", "embedding-5"),
        (f"/model/{PROFILE}/converse-stream", {}, "bedrock.converse", PROFILE),
        ("/model/cohere.embed-v4:0/invoke", {}, "bedrock.embeddings", "cohere.embed-v4:0"),
        ("/model/meta.llama3/invoke-with-response-stream", {}, "bedrock.invoke", "meta.llama3"),
    ],
)
def test_a_model_call_is_known_by_path_and_body(path, body, name, model):
    dialect = recognise("POST", path, body)

    assert dialect.name == name
    assert read_request(dialect, path, body, "localhost").model == model


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("GET", "/v1/chat/completions", None),
        ("POST", "/v1/chat/completions/chatcmpl-1", {"metadata": {}}),
        ("POST", "/channels/1/messages", {"content": "hi"}),
        ("POST", "/v1/messages", {"messages": [{"to": "1", "text": "hi"}]}),
        ("POST", "/v1/messages", "To=1&Body=hi"),
        ("POST", "/v1/messages/count_tokens", CHAT),
        ("POST", f"{VERTEX}/anthropic/models/count-tokens:rawPredict", CHAT),
        ("POST", "/surveys/1/responses", {"input": "yes"}),
        ("POST", "/surveys/1/responses", {"model": "Civic", "rating": 5}),
        ("POST", "/collections/1/embeddings", {"vectors": [[0.5]]}),
        ("POST", "/courses/1/completions", {"user": 7}),
        ("POST", "/v1beta/models/g:countTokens", {"contents": []}),
        ("POST", "/v1/models/churn:predict", {"instances": []}),
        ("POST", "/model/churn/invoke", {}),
    ],
)
def test_other_requests_are_no_model_calls(method, path, body):
    assert recognise(method, path, body) is None


def test_a_dialect_is_found_by_its_name():
    assert [by_name(dialect.name) for dialect in DIALECTS] == list(DIALECTS)
    assert by_name("from.the.future") is None


@pytest.mark.parametrize(
    ("name", "host", "path", "provider"),
    [
        ("openai.chat", "localhost:8000", "/v1/chat/completions", "openai"),
        ("openai.chat", "API.groq.com:443", "/openai/v1/chat/completions", "groq"),
        ("openai.chat", "notgroq.com", "/v1/chat/completions", "openai"),
        ("openai.chat", "a.openai.azure.com", "/openai/v1/chat/completions", "azure.ai.openai"),
        ("openai.chat", "proxy", "/openai/deployments/d/chat/completions", "azure.ai.openai"),
        ("gemini.generate", "eu-aiplatform.googleapis.com", "/e:generateContent", "gcp.vertex_ai"),
        ("gemini.generate", "", "/v1beta/models/g:generateContent", "gcp.gemini"),
        ("anthropic.messages", "proxy", "/model/anthropic.c/invoke", "aws.bedrock"),
    ],
)
def test_the_address_is_a_hint_for_the_providers_name(name, host, path, provider):
    request = read_request(by_name(name), path, {}, host)

    assert request.attributes["gen_ai.provider.name"] == provider


def test_importing_the_dialects_loads_no_provider_client():
    script = "import sys, playhead.dialects; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()

    assert not {"openai", "anthropic", "google.genai", "botocore"} & set(loaded)
