"""PostgreSQL's values, as a real server sends them, in their stored form and back."""

import psycopg
import pytest

from playhead.integrations.databases.postgres import values
from tests.support import postgres

UUID = "0f8fad5b-d9cb-469f-a165-70867728950e"
READABLE = {
    "true": True,
    "-7::int2": -7,
    "9000000000": 9000000000,
    "1.5::float4": 1.5,
    "2::float8": 2.0,
    "'-Infinity'::float8": float("-inf"),
    "'naïve'::varchar": "naïve",
    "''::text": "",
    "null::int": None,
    "-12000.0500": "-12000.0500",
    "0.00": "0.00",
    "0.00001": "0.00001",
    "'NaN'::numeric": "NaN",
    f"'{UUID}'::uuid": UUID,
    "'\\x00ff'::bytea": b"\x00\xff",
    """'{"b":[1,"é"],"a":null}'::jsonb""": {"a": None, "b": [1, "é"]},
    """'{"b":1.10}'::json""": '{"b":1.10}',
    "'null'::jsonb": "null",
    "'2024-05-01'::date": "2024-05-01",
    "'infinity'::date": "infinity",
    "'09:30'::time": "09:30:00",
    "'2024-05-01 09:30'::timestamp": "2024-05-01 09:30:00",
    "'2024-05-01 09:30+00'::timestamptz": "2024-05-01 09:30:00+00",
    "'10.0.0.1'::inet": "10.0.0.1",
    """array['a b', null, 'NULL', '', 'q"\\']""": ["a b", None, "NULL", "", 'q"\\'],
    "array[[1, 2], [3, 4]]": [[1, 2], [3, 4]],
    "'{}'::int[]": [],
    "array[array['a'::bytea]]": [[b"a"]],
    """array['[1]'::jsonb, '{"a": 1}']""": ["[1]", {"a": 1}],
    "'glad'::mood": "glad",
}
OTHERS = ["1e15::float8", "'1 year 2 sec'::interval", "'[2:3]={1,2}'::int[]", "int4range(1, 5)"]


@pytest.fixture(scope="module")
def stored():
    with postgres.running() as server, psycopg.connect(server.url) as connection:
        connection.execute("set timezone = 'UTC'; create type mood as enum ('glad')")

        def convert(expression, binary):
            result = connection.execute(f"select {expression}", binary=binary).pgresult
            oid, cell = result.ftype(0), result.get_value(0, 0)
            value = values.to_stored(oid, binary, cell)
            assert values.to_wire(oid, binary, value) == cell
            return value

        yield convert


@pytest.mark.parametrize("binary", [False, True])
def test_values_are_readable_and_lose_nothing(stored, binary):
    assert {expression: stored(expression, binary) for expression in READABLE} == READABLE
    for expression in OTHERS:
        stored(expression, binary)


def test_text_inside_a_binary_record_or_an_array_of_enums_is_readable(stored):
    assert stored("row(1, 'ada'::text)", True) == {"types": [23, 25], "fields": [1, "ada"]}
    assert stored("array['glad'::mood]", True)["items"] == ["glad"]


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("oid", [16, 23, 701, 1007, 1184, 1700, 2950])
def test_a_marker_does_not_pass_for_a_value_of_another_type(oid, binary):
    with pytest.raises(values.UnfitValueError):
        values.to_wire(oid, binary, "[REDACTED:password]")
