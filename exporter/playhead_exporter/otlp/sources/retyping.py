"""Restores the types of attributes that a backend has turned into strings.

The attribute's name decides, since `["a"]` is an array under one name and JSON text under another.
A test checks the name patterns against the types in `semconv/model`.
"""

import json
import re
from typing import Any

from playhead_exporter.otlp.sources.fields import Object, plain

_ARRAYS = re.compile(
    r"playhead\.run\.(command|redaction|pseudonyms|application|integrations|misfits|skip|strays)"
    r"|playhead\.run\.(folders|unsupported|source_trust|changed_(fields|files))"
    r"|playhead\.run\.(startup|automatic_tags)"
    r"|playhead\.(redacted|foreign\.(kept|cut))"
    r"|gen_ai\.(response\.finish_reasons|request\.(stop_sequences|encoding_formats))"
    r"|http\.(request|response)\.header\..+|process\.command_args|tag\.tags"
    r"|embedding\.embeddings\.\d+\.embedding\.vector"
)
_FLAGS = re.compile(
    r"playhead\.node\.(late|partial|absorbed_cancel|control_flow|inherited|setup)"
    r"|playhead\.(process\.python|run\.has_children)"
    r"|gen_ai\.request\.stream|(gen_ai|llm)\.is_streaming"
)
_INTEGERS = re.compile(
    r"playhead\.run\.(node_count|hash_seed|format)|server\.port|http\.(response\.)?status_code"
    r"|gen_ai\.request\.(max_tokens|seed|choice\.count)|(gen_ai|llm)\.usage\..+_tokens"
    r"|llm\.token_count\..+"
)
_FLOATS = re.compile(
    r"gen_ai\.request\.(temperature|top_p|top_k|frequency_penalty|presence_penalty)"
    r"|gen_ai\.response\.time_to_first_chunk|retrieval\.documents\.\d+\.document\.score"
)


def with_arrays(attributes: Object) -> Object:
    return {key: _retyped(key, value, _ARRAYS, list) for key, value in attributes.items()}


def with_all_types(attributes: Object) -> Object:
    typed = with_arrays(attributes)
    for names, kinds in (_FLAGS, (bool,)), (_INTEGERS, (int,)), (_FLOATS, (float, int)):
        typed = {key: _retyped(key, value, names, *kinds) for key, value in typed.items()}
    return typed


def parsed(value: Any) -> Any:
    """Parse a string as JSON. Return anything else, and invalid JSON, unchanged."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return value


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _retyped(key: str, value: Any, names: re.Pattern[str], *kinds: type) -> Any:
    if names.fullmatch(key) and type(found := parsed(value)) in kinds:
        return plain(kinds[0](found))
    return value
