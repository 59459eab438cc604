"""Checks of signatures and passwords replay, although the recording holds no secret."""

import hashlib
import hmac
import json
import os
import pickle
import secrets
import sqlite3
import subprocess
import sys
import time
import types
from contextlib import closing
from pathlib import Path
from urllib.parse import urlparse

import httpx
import itsdangerous
import jwt
import pydantic
import pydantic_settings
import pytest
from cryptography.fernet import Fernet
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from werkzeug.security import check_password_hash, generate_password_hash

import playhead
from playhead.boundary.patches import Patches
from playhead.integrations import sign_in
from tests.support.replays import divergence, replayed

pytestmark = pytest.mark.usefixtures("log")

SECRET = "Xq7vK2mN9pR4sT8wY3zB6cD1fG5hJ0kL-aE"


@playhead.llm
def ask(prompt):
    return "ok"


@pytest.fixture
def round_trip(monkeypatch):
    """Give a function that records a program with some variables, and replays it without them."""

    def run(program, **variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        agent = playhead.agent(name="service")(lambda: ask(result := program()) and result)
        result = agent()
        stored = repr([vars(node) for node in playhead.load("last").nodes])
        for name, value in variables.items():
            assert value[-20:] not in stored or "PUBLIC" in name
            monkeypatch.delenv(name)
        assert replayed(agent) == result
        run.agent = agent
        return result

    return run


def pem(key):
    form, plain = serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    return key.private_bytes(serialization.Encoding.PEM, form, plain).decode()


def subject(key_variable, algorithm):
    try:
        return jwt.decode(os.environ["TOKEN"], os.environ[key_variable], [algorithm])["sub"]
    except jwt.InvalidTokenError as error:
        return type(error).__name__


@pytest.mark.parametrize(
    ("key", "lifetime", "expected"),
    [
        (SECRET, 60, "ann"),
        (SECRET[::-1], 60, "InvalidSignatureError"),
        (SECRET, -60, "ExpiredSignatureError"),
    ],
)
def test_a_jwt_gets_the_recorded_verdict(round_trip, key, lifetime, expected):
    token = jwt.encode({"sub": "ann", "exp": time.time() + lifetime}, key)
    program = lambda: subject("JWT_SECRET", "HS256")  # noqa: E731
    assert round_trip(program, TOKEN=token, JWT_SECRET=SECRET) == expected


def test_a_jwt_that_has_expired_since_is_accepted_and_the_report_says_what_was_not_checked(
    round_trip,
):
    expiry = int(time.time()) + 2
    token = jwt.encode({"sub": "ann", "exp": expiry}, SECRET)
    round_trip(lambda: subject("JWT_SECRET", "HS256"), TOKEN=token, JWT_SECRET=SECRET)
    time.sleep(max(0, expiry - time.time()))
    with playhead.replay("last") as replay:
        assert round_trip.agent() == "ann"
    assert replay.report.proven
    assert replay.report.unchecked == (
        "HMACAlgorithm.verify in jwt: the signature or password was not checked again, "
        "and the recorded verdict was served",
    )


def test_a_changed_list_of_algorithms_is_still_applied(round_trip):
    algorithm = ["HS256"]
    token = jwt.encode({"sub": "ann"}, SECRET)
    round_trip(lambda: subject("JWT_SECRET", algorithm[0]), TOKEN=token, JWT_SECRET=SECRET)
    algorithm[0] = "HS512"
    assert "InvalidAlgorithmError" in divergence(round_trip.agent)


@pytest.mark.parametrize("algorithm", ["RS256", "ES256"])
def test_a_key_pair_checks_one_token_and_signs_another(round_trip, algorithm):
    is_rsa = algorithm == "RS256"
    key = (
        rsa.generate_private_key(65537, 2048) if is_rsa else ec.generate_private_key(ec.SECP256R1())
    )
    form = serialization.PublicFormat.SubjectPublicKeyInfo
    public = key.public_key().public_bytes(serialization.Encoding.PEM, form).decode()

    def program():
        user = subject("PUBLIC_KEY", algorithm)
        ask(jwt.encode({"sub": user}, os.environ["PRIVATE_KEY"], algorithm))
        return user

    token = jwt.encode({"sub": "ann"}, key, algorithm)
    assert round_trip(program, TOKEN=token, PUBLIC_KEY=public, PRIVATE_KEY=pem(key)) == "ann"


def test_a_signed_value_keeps_its_payload_but_no_secret_in_it(round_trip):
    def program():
        signer = itsdangerous.URLSafeTimedSerializer(os.environ["SECRET_KEY"])
        session = signer.loads(os.environ["TOKEN"], max_age=60)
        seen.append(session["api_key"])
        return session["cart"]

    seen, session = [], {"cart": ["tea?"] * 40, "api_key": "hunter2"}
    token = itsdangerous.URLSafeTimedSerializer(SECRET).dumps(session)
    assert round_trip(program, TOKEN=token, SECRET_KEY=SECRET) == session["cart"]
    assert seen == ["hunter2", "[REDACTED:credentials]"]


@pytest.mark.parametrize("password", ["swordfish", "marlinfish"])
def test_a_password_gets_the_recorded_verdict(round_trip, password):
    hashed = generate_password_hash("swordfish", "pbkdf2:sha256:10")
    program = lambda: check_password_hash(os.environ["KNOWN"], os.environ["PASSWORD"])  # noqa: E731
    assert round_trip(program, KNOWN=hashed, PASSWORD=password) is (password == "swordfish")


def test_the_verdicts_of_compare_digest_are_served_in_order(round_trip):
    def program():
        made = hmac.new(os.environ["HOOK_SECRET"].encode(), b"body", hashlib.sha256).hexdigest()
        return [secrets.compare_digest(made, each) for each in ("0" * 64, signature)]

    signature = hmac.new(SECRET.encode(), b"body", hashlib.sha256).hexdigest()
    assert round_trip(program, HOOK_SECRET=SECRET) == [False, True]
    assert pickle.loads(pickle.dumps(hmac.compare_digest)) is hmac.compare_digest


def test_a_run_with_nothing_redacted_is_checked_for_real(round_trip):
    given = ["same"]
    assert round_trip(lambda: hmac.compare_digest(given[0], "same"))
    given[0] = "changed"
    assert "false" in divergence(round_trip.agent)


def test_a_library_that_raises_on_a_mismatch_raises_again(round_trip, monkeypatch):
    class VerifyMismatchError(Exception):
        pass

    class PasswordHasher:
        def verify(self, hashed, password):
            if hashlib.sha256(password.encode()).hexdigest() != hashed:
                raise VerifyMismatchError
            return True

    def program():
        hashed = hashlib.sha256(b"swordfish").hexdigest()
        with pytest.raises(VerifyMismatchError):
            PasswordHasher().verify(hashed, "guess")
        return PasswordHasher().verify(hashed, os.environ["PASSWORD"])

    argon2 = types.SimpleNamespace(PasswordHasher=PasswordHasher)
    argon2.exceptions = types.SimpleNamespace(VerifyMismatchError=VerifyMismatchError)
    sign_in.install_for_argon2(Patches(), argon2)
    assert round_trip(program, PASSWORD="swordfish")


class Settings(pydantic_settings.BaseSettings):
    database_url: pydantic.PostgresDsn
    redis_url: pydantic.RedisDsn
    signing_secret: pydantic.SecretStr = pydantic.Field(min_length=32)
    admin_password: str = pydantic.Field(min_length=20)
    api_keys: list[str]


def test_served_variables_keep_their_shape(round_trip):
    def program():
        settings = Settings()
        Fernet(os.environ["FERNET_KEY"])
        return [
            urlparse(os.environ["DATABASE_URL"]).hostname,
            settings.redis_url.port,
            len(settings.signing_secret.get_secret_value()),
            len(bytes.fromhex(os.environ["AES_SECRET"])),
            os.environ["STRIPE_API_KEY"].startswith("sk_live_"),
            settings.api_keys.index(os.environ["OWN_API_KEY"]),
            os.environ["OTHER_API_KEYS"].split(",").index(os.environ["OWN_API_KEY"]),
        ]

    assert round_trip(
        program,
        DATABASE_URL="postgresql+asyncpg://shop:p%40ss@db:5432/shop",
        REDIS_URL="redis://:hunter2@cache:6380/1",
        SIGNING_SECRET=SECRET,
        ADMIN_PASSWORD="correct horse battery",
        FERNET_KEY=Fernet.generate_key().decode(),
        AES_SECRET="5f0c" * 16,
        STRIPE_API_KEY="sk_live_" + SECRET[:24],
        API_KEYS=json.dumps(["key-ann", "key-bob"]),
        OTHER_API_KEYS="key-bob,key-eve",
        OWN_API_KEY="key-bob",
    ) == ["db", 6380, len(SECRET), 32, True, 1, 0]


def test_settings_from_a_dotenv_file_are_served_unless_the_file_has_them(round_trip):
    class FromFile(pydantic_settings.BaseSettings, env_file=".env"):
        shop_tone: str
        shop_api_key: str

    def program():
        keys.append((settings := FromFile()).shop_api_key)
        return settings.shop_tone

    keys = []
    Path(".env").write_text(f"SHOP_TONE=brief\nSHOP_API_KEY={SECRET}\n")
    round_trip(program)
    assert SECRET not in repr(playhead.load("last").root.variables)
    Path(".env").unlink()
    assert replayed(round_trip.agent) == "brief"
    assert [key[:8] for key in keys] == [SECRET[:8], SECRET[:8], "defaced0"]


def test_a_file_with_a_public_key_is_stored_and_one_with_a_private_key_is_not(round_trip):
    key = ec.generate_private_key(ec.SECP256R1())
    form = serialization.PublicFormat.SubjectPublicKeyInfo
    Path("a.pem").write_bytes(key.public_key().public_bytes(serialization.Encoding.PEM, form))
    Path("b.pem").write_text(pem(key))

    def program():
        Path("b.pem").read_text()
        return jwt.decode(os.environ["TOKEN"], Path("a.pem").read_text(), ["ES256"])

    token = jwt.encode({"sub": "ann"}, key, "ES256")
    round_trip(program, TOKEN=token)
    assert "PRIVATE" not in repr(playhead.load("last").root.files)
    Path("a.pem").unlink()
    assert replayed(round_trip.agent) == {"sub": "ann"}


def test_a_marker_tells_neither_the_length_of_a_password_nor_which_one_it_is(round_trip):
    round_trip(lambda: bool(os.environ["PASSWORD"]), PASSWORD="swordfish")
    marker = playhead.load("last").root.variables["PASSWORD"]
    assert marker.endswith("-16]")
    code = (
        "from playhead_exporter.redact import Redactor\n"
        "print(Redactor().inbound.secret('swordfish'))"
    )
    with playhead.off():
        elsewhere = subprocess.check_output([sys.executable, "-c", code], text=True).strip()
    assert elsewhere.endswith("-16]")
    assert elsewhere != marker


def test_a_live_call_is_not_sent_with_a_placeholder(round_trip, server):
    def program():
        key = os.environ["SHOP_API_KEY"]
        return httpx.get("http://shop.test/", auth=("ann", key), proxy=server.url).status_code

    round_trip(program, SHOP_API_KEY=SECRET)
    with pytest.raises(ValueError, match="SHOP_API_KEY is not set"):
        replayed(round_trip.agent, live="http")
    assert len(server.requests) == 1


def test_a_row_is_served_with_placeholders_which_no_live_query_may_hold(round_trip):
    with closing(sqlite3.connect("shop.db", isolation_level=None)) as setup:
        setup.execute("CREATE TABLE users (name, api_key, salt)")
        setup.execute("INSERT INTO users VALUES ('ann', ?, ?)", [SECRET, b"\xff\x01"])

    def program():
        with closing(sqlite3.connect("shop.db", isolation_level=None)) as db:
            name, key, salt = db.execute("SELECT * FROM users").fetchone()
            db.execute("UPDATE users SET api_key = ?", [key])
        return [name, key == os.environ["SHOP_API_KEY"], type(salt).__name__]

    assert round_trip(program, SHOP_API_KEY=SECRET) == ["ann", True, "bytes"]
    with pytest.raises(ValueError, match="holds a placeholder in place of a credential"):
        replayed(round_trip.agent, live="db:UPDATE users")
