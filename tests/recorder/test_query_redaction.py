"""What is removed from a query's statement, parameters and rows."""

import json
import re

import pytest

from playhead.envelope import values
from playhead.recorder.capture.query import redact_query, redact_result
from playhead_exporter.redact import MARKER, Pseudonyms, Redactor, Rules

SALT, DIGEST = "Zk3qL9vT2mXc7RbN1pWy4s", "q8Jr5Tn0Vw2Yb6Dc9Fg3Hk7Lm1Np4Qs8Ux0Za5Ce2Gi"
HASHES = [
    f"pbkdf2_sha256$1000000${SALT}${DIGEST}=",
    f"pbkdf2:sha256:600000${SALT}${'0f3a' * 16}",
    f"scrypt:32768:8:1${SALT}${'0f3a' * 32}",
    f"scrypt$16384${SALT}$8$5${DIGEST}==",
    f"$2b$12${SALT}{DIGEST[:31]}",
    f"bcrypt_sha256$$2b$12${SALT}{DIGEST[:31]}",
    f"$argon2id$v=19$m=65536,t=3,p=4${SALT}${DIGEST}",
    f"argon2$argon2id$v=19$m=102400,t=2,p=8${SALT}${DIGEST}",
    f"$pbkdf2-sha256$29000${SALT}${DIGEST}",
    f"$6$rounds=5000${SALT[:16]}${DIGEST * 2}",
]


def starred(data):
    return json.loads(MARKER.sub("*", json.dumps(data)))


def query(statement, parameters=(), system="postgresql", redactor=None):
    stored = redact_query(system, statement, values.encode(parameters), redactor or Redactor())
    assert Redactor().data(stored) == stored  # A collector must find nothing more to remove.
    stored = starred(stored)
    return stored["statement"], values.decode(stored["parameters"], imports=False)


def row(**cells):
    return starred(redact_result(values.encode({"rows": [cells]}), Redactor()))["rows"][0]


@pytest.mark.parametrize(
    "name",
    [
        *("password", "password_hash", "hashed_password", "users_password", "password#2"),
        *("users_1_password_hash", "passwordHash", "password_digest", "encrypted_password", "salt"),
        *("api_key", "key_hash", "token", "token_hash", "reset_token", "session_key", "secret"),
    ],
)
def test_a_column_that_is_named_like_a_credential_is_redacted(name):
    assert row(**{name: "swordfish"}) == {name: "*"}
    assert row(**{name: b"\xff\x00\xfe"}) == {name: {"$type": "bytes", "text": "*"}}
    assert row(**{name: None}) == {name: None}


@pytest.mark.parametrize(
    "name",
    ["token_count", "key", "tokens", "password_changed_at", "content_hash", "cache_key", "session"],
)
def test_other_columns_stay(name):
    assert row(**{name: DIGEST}) == {name: DIGEST}


@pytest.mark.parametrize(
    ("table", "stored"), [("authtoken_token", "*"), ("api_keys", "*"), ("settings", "abc")]
)
def test_a_key_is_a_credential_only_in_a_table_of_them(table, stored):
    result = redact_result({"rows": [{"key": "abc"}]}, Redactor(), f"SELECT {table}")
    assert starred(result) == {"rows": [{"key": stored}]}


@pytest.mark.parametrize("hashed", HASHES)
def test_a_password_hash_is_found_anywhere_by_its_shape(hashed):
    assert row(a=hashed, b=f"It is {hashed} now.") == {"a": "*", "b": "It is * now."}
    assert starred(Redactor().data([hashed])) == ["*"]


@pytest.mark.parametrize(
    ("statement", "given", "stored"),
    [
        ("INSERT INTO u (name, password) VALUES (?, ?)", ("a", "b"), ("a", "*")),
        ("INSERT INTO u (token, n) VALUES (%s, %s), (%s, %s)", list("abcd"), list("*b*d")),
        ("INSERT INTO u (n, token) VALUES (f(1, %s), %s::VARCHAR(9))", list("ab"), list("a*")),
        ("INSERT INTO u (n, token) VALUES (?, ?)", [("a", "b")] * 2, [("a", "*")] * 2),
        ("INSERT INTO u (n, token) SELECT $2, $1 FROM t WHERE x = $3", list("abc"), list("*bc")),
        (
            "INSERT INTO u (n, token) SELECT p0, p1 FROM (VALUES (:a, :b)) AS v(p0, p1)",
            [{"a": "a", "b": "b"}],
            [{"a": "a", "b": "*"}],
        ),
        (
            "INSERT INTO u (n, token) SELECT * FROM UNNEST((%s)::text[], (%s)::text[])",
            [["a"], ["b"]],
            [["a"], ["*"]],
        ),
        (
            "INSERT INTO u (n) VALUES (?) ON CONFLICT (n) DO UPDATE SET token = ?, m = ?",
            list("abc"),
            list("a*c"),
        ),
        (
            'UPDATE u SET "password" = crypt(%(p)s, s), n = %(n)s WHERE id = %(i)s',
            {"p": "a", "n": "b", "i": "c"},
            {"p": "*", "n": "b", "i": "c"},
        ),
        ("SELECT 1 FROM u WHERE u.api_key IN (?, ?) AND n = ?", list("abc"), list("**c")),
        ("SELECT 1 FROM u WHERE token = ANY($2) LIMIT $1", ["a", ["b"]], ["a", ["*"]]),
        ("SELECT '?', 1 /* ? */ FROM u WHERE n = ? AND ? = u.token", list("ab"), list("a*")),
        ('SELECT 1 FROM api_keys k WHERE k."key" = ? AND n = ?', list("ab"), list("*b")),
        ("UPDATE u SET password=$1::text, api_key=$2 WHERE n=$3", list("abc"), list("**c")),
        ("UPDATE u SET password=?, n=? WHERE secret = ?", list("abc"), list("*b*")),
        ("UPDATE u SET password=:p, secret=%(s)s", {"p": "a", "s": "b"}, {"p": "*", "s": "*"}),
        ("SELECT token FROM u WHERE key = ? AND token_count = ?", list("ab"), list("ab")),
    ],
)
def test_a_parameter_is_redacted_by_the_column_it_is_bound_to(statement, given, stored):
    assert query(statement, given) == (statement, stored)


@pytest.mark.parametrize(
    ("system", "secret"), [("postgresql", "it''s\\"), ("mysql", r"it\'s"), ("sqlite", "a b")]
)
def test_so_is_a_string_in_the_statement(system, secret):
    statement = "INSERT INTO u (a, pw_hash, b) VALUES ('x', '{}', 'y')"
    assert query(statement.format(secret), system=system)[0] == statement.format("*")


def test_the_rules_for_personal_data_reach_parameters_and_rows():
    redactor = Redactor(Rules.parse(["email", "field:surname"]), Pseudonyms(b"k" * 16))
    statement = "UPDATE u SET surname = ?, note = ? WHERE city = ?"
    _, given = query(statement, ["Okafor", "Ask ann@shop.com", "Lagos"], redactor=redactor)
    found = redact_result({"rows": [{"surname": "Okafor", "to": "ann@shop.com"}]}, redactor)
    surname, address = found["rows"][0].values()
    assert given == [surname, f"Ask {address}", "Lagos"]
    assert re.fullmatch(r"redacted-field-\w+ redacted-email-\S+", f"{surname} {address}")


def test_many_secrets_in_a_result_do_not_make_a_run_forget_its_own():
    redactor = Redactor()
    redactor.inbound.secret("tok-ann")
    redact_result({"rows": [{"token": f"{SALT}{n}"} for n in range(300)]}, redactor)
    assert query("GET", ["user:tok-ann"], "redis", redactor) == ("GET", ["user:*"])
