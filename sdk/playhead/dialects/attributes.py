"""Checks the types of GenAI span attributes. A wrong type would make an exporter drop the span."""

import sys
from collections.abc import Callable

import playhead_semconv as semconv
from playhead.dialects.dialect import AttributeValue, RawAttributes
from playhead.dialects.fields import as_count, as_list

_INT64 = range(-(2**63), 2**63)


def well_typed(raw: RawAttributes) -> dict[str, AttributeValue]:
    """Return the attributes whose values have the right type, and drop the others."""
    return {
        name: checked
        for name, value in raw.items()
        if value is not None and (checked := _TYPES[name](value)) is not None
    }


def _string(value: object) -> str | None:
    if not value or not isinstance(value, str):
        return None
    # JSON can hold a lone surrogate, which protobuf rejects.
    return value if value.isascii() else value.encode("utf-8", "replace").decode()


def _strings(value: object) -> tuple[str, ...] | None:
    values = [value] if isinstance(value, str) else as_list(value)
    return tuple(filter(None, map(_string, values))) or None


def _flag(value: object) -> bool | None:
    return value if isinstance(value, bool) else None


def _integer(value: object) -> int | None:
    if isinstance(value, int) and not isinstance(value, bool) and int(value) in _INT64:
        return int(value)
    return None


def _count(value: object) -> int | None:
    return _integer(as_count(value))


def _double(value: object) -> float | None:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    # This also rules out NaN, and integers too large to convert.
    return float(value) if abs(value) <= sys.float_info.max else None


_TYPES: dict[str, Callable[[object], AttributeValue | None]] = {
    semconv.ERROR_TYPE: _string,
    semconv.GEN_AI_OPERATION_NAME: _string,
    semconv.GEN_AI_PROVIDER_NAME: _string,
    semconv.GEN_AI_REQUEST_CHOICE_COUNT: _count,
    semconv.GEN_AI_REQUEST_FREQUENCY_PENALTY: _double,
    semconv.GEN_AI_REQUEST_MAX_TOKENS: _count,
    semconv.GEN_AI_REQUEST_MODEL: _string,
    semconv.GEN_AI_REQUEST_PRESENCE_PENALTY: _double,
    semconv.GEN_AI_REQUEST_SEED: _integer,
    semconv.GEN_AI_REQUEST_STOP_SEQUENCES: _strings,
    semconv.GEN_AI_REQUEST_STREAM: _flag,
    semconv.GEN_AI_REQUEST_TEMPERATURE: _double,
    semconv.GEN_AI_REQUEST_TOP_K: _double,
    semconv.GEN_AI_REQUEST_TOP_P: _double,
    semconv.GEN_AI_RESPONSE_FINISH_REASONS: _strings,
    semconv.GEN_AI_RESPONSE_ID: _string,
    semconv.GEN_AI_RESPONSE_MODEL: _string,
    semconv.GEN_AI_USAGE_CACHE_CREATION_INPUT_TOKENS: _count,
    semconv.GEN_AI_USAGE_CACHE_READ_INPUT_TOKENS: _count,
    semconv.GEN_AI_USAGE_INPUT_TOKENS: _count,
    semconv.GEN_AI_USAGE_OUTPUT_TOKENS: _count,
    semconv.GEN_AI_USAGE_REASONING_OUTPUT_TOKENS: _count,
    semconv.OPENAI_RESPONSE_SYSTEM_FINGERPRINT: _string,
}
