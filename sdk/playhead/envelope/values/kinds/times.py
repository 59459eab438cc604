"""Dates, times, durations and time zones."""

from __future__ import annotations

from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from typing import Any

from ..form import Tagged, UnavailableError, aside_of, expect, set_aside
from ..introspection import Class, inherits, loaded
from .kind import Decoder, Encoder, ValueKind, is_one_of, standard

_SPAN = ("days", "seconds", "microseconds")


def _zone_key(zone: object) -> str | None:
    base = loaded("zoneinfo:ZoneInfo")
    return vars(base)["key"].__get__(zone) if inherits(type(zone), base) else None


def _zone(key: str) -> tzinfo:
    from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

    try:
        return ZoneInfo(expect(key, str))
    except ZoneInfoNotFoundError:
        raise UnavailableError(f"the time zone {key} is not installed. Install tzdata") from None


def _given_name(zone: Any) -> str | None:
    """Return the explicit name of a fixed-offset time zone, or None."""
    if type(zone) is timezone and zone.tzname(None) != timezone(zone.utcoffset(None)).tzname(None):
        return zone.tzname(None)
    return None


def _write_clock(base: Class, value: object) -> Tagged:
    # `isoformat` asks the zone for its offset, which is all that is kept of an unknown zone.
    node = {"value": base.isoformat(value)}
    zone = vars(base)["tzinfo"].__get__(value)
    if (key := _zone_key(zone)) is not None:
        node["zone"] = key
    if vars(base)["fold"].__get__(value):
        node["fold"] = 1
    return set_aside(node, tzname=_given_name(zone))


def _clock_arguments(node: Tagged, parsed: datetime | time) -> tuple[Any, ...]:
    zone, offset = parsed.tzinfo, parsed.utcoffset()
    if "zone" in node:
        zone = _zone(node["zone"])
    elif offset is not None and "tzname" in aside_of(node):
        zone = timezone(offset, aside_of(node)["tzname"])
    return parsed.hour, parsed.minute, parsed.second, parsed.microsecond, zone


def _build_datetime(decoder: Decoder, node: Tagged, cls: Class) -> object:
    parsed = datetime.fromisoformat(node["value"])
    arguments: Any = parsed.year, parsed.month, parsed.day, *_clock_arguments(node, parsed)
    return datetime.__new__(cls, *arguments, fold=node.get("fold", 0))


def _build_time(decoder: Decoder, node: Tagged, cls: Class) -> object:
    arguments = _clock_arguments(node, time.fromisoformat(node["value"]))
    return time.__new__(cls, *arguments, fold=node.get("fold", 0))


def _build_date(decoder: Decoder, node: Tagged, cls: Class) -> object:
    parsed = date.fromisoformat(node["value"])
    return date.__new__(cls, parsed.year, parsed.month, parsed.day)


def _write_span(encoder: Encoder, value: timedelta) -> Tagged:
    return {name: vars(timedelta)[name].__get__(value) for name in _SPAN}


def _build_span(decoder: Decoder, node: Tagged, cls: Class) -> Any:
    return timedelta.__new__(cls, *(expect(node[name], int) for name in _SPAN))


def _write_offset(encoder: Encoder, value: timezone) -> Tagged:
    return set_aside(_write_span(encoder, value.utcoffset(None)), tzname=_given_name(value))


def _read_offset(decoder: Decoder, node: Tagged) -> object:
    offset = _build_span(decoder, node, timedelta)
    if "tzname" in aside_of(node):
        return timezone(offset, aside_of(node)["tzname"])
    return timezone(offset) if offset else UTC


KINDS = (
    standard("datetime", datetime, lambda _, value: _write_clock(datetime, value), _build_datetime),
    standard("date", date, lambda _, day: {"value": date.isoformat(day)}, _build_date),
    standard("time", time, lambda _, value: _write_clock(time, value), _build_time),
    standard("timedelta", timedelta, _write_span, _build_span),
    ValueKind("timezone", is_one_of("datetime:timezone"), _write_offset, _read_offset),
    ValueKind(
        "zoneinfo",
        is_one_of("zoneinfo:ZoneInfo"),
        lambda _, zone: {"value": expect(_zone_key(zone), str)},
        lambda _, node: _zone(node["value"]),
    ),
)
