import base64
import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from playhead_exporter.redact import MARKER, Redactor
from tests.exporter.redact.planted import GONE, KEY, RANDOM, SHAPELESS

PEM_START, PEM_END = "-----BEGIN RSA " + "PRIVATE KEY-----", "-----END RSA " + "PRIVATE KEY-----"
SHAPES = {
    "openai": KEY,
    "short fake": "sk-" + "test-abc-def-ghi",
    "anthropic": "sk-" + "ant-api03-" + RANDOM + "_-AA",
    "google": "AI" + "za" + RANDOM[:35],
    "google oauth": "ya29" + "." + RANDOM,
    "aws": "AK" + "IA" + RANDOM[:16].upper(),
    "azure": (RANDOM * 2)[:52] + "JQQJ" + "99" + RANDOM[:26],
    "github": "gh" + "p_" + RANDOM[:36],
    "github fine-grained": "github" + "_pat_" + RANDOM + "_" + RANDOM,
    "gitlab": "gl" + "pat-" + RANDOM[:20],
    "slack": "xo" + "xb-1234567890-" + RANDOM[:24],
    "stripe": "sk" + "_live_" + RANDOM[:24],
    "hugging face": "hf" + "_" + RANDOM[:34],
    "groq": "gsk" + "_" + RANDOM,
    "xai": "xai" + "-" + RANDOM,
    "jwt": "ey" + "JhbGciOiJIUzI1NiJ9.ey" + "JzdWIiOiIxIn0." + RANDOM,
    "long jwt": "ey" + "JhbGciOiJIUzI1NiJ9.ey" + "J" + RANDOM * 100 + "." + RANDOM * 50,
    "pem": f"{PEM_START}\n{RANDOM}\n{RANDOM}==\n{PEM_END}",
    "pem cut short": f"{PEM_START}\n{RANDOM}\n{RANDOM}",
}


@pytest.mark.parametrize("secret", SHAPES.values(), ids=SHAPES)
def test_a_key_is_known_by_its_shape(redactor, secret):
    assert redactor.text(f"I tried {secret}, twice") == f"I tried {GONE}, twice"
    assert Redactor().text(secret) == GONE


@pytest.mark.parametrize("before", ["\\n", "%20", "=", "my_", "https://example.com/v1/keys/", "鍵"])
def test_a_key_is_found_after_an_escape_or_a_separator(redactor, before):
    assert redactor.text(before + KEY) == before + GONE


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("Authorization: Bearer @@", "abc"),
        ("curl -H 'Authorization: Token @@' example.com", SHAPELESS),
        ("sent Bearer @@.", SHAPELESS),
        ("sent Basic @@ twice", base64.b64encode(b"ann:swordfish").decode()),
        ("x-api-key: @@\r\nAccept: */*", SHAPELESS),
        ("Cookie: sid=@@; other=@@\nAccept: */*", "abc"),
        ("Set-Cookie: sid=@@; Path=/; HttpOnly", "abc"),
        ("postgres://ann:@@@db:5432/shop", "p@ss"),
        ("redis://:@@@cache", "swordfish"),
        ("git clone https://@@@example.com/a.git", SHAPELESS),
        ("Server=db;User Id=ann;Password=@@;Encrypt=true", "swordfish"),
        ("AccountName=shop;AccountKey=@@;EndpointSuffix=x", RANDOM + "+/=="),
        ("user=ann&password=@@&next=1", "sword%20fish"),
        ("GET https://example.com/?key=@@&alt=sse failed", SHAPELESS),
        ("DEBUG=1\nDB_PASSWORD=@@\nPORT=1", "a&b;c(d)e"),
        ("export AZURE_OPENAI_KEY=@@", SHAPELESS),
        ("db:\n  password: @@\n  port: 1", "swordfish"),
        ("aws_secret_access_key = @@", RANDOM),
        ("Your API key: @@.", SHAPELESS),
        ("**Password:** @@", "hunter22"),
        ("Client(api_key='@@', retries=2)", "abc"),
        ("{'apiKey': '@@', 'n': 1}", "it\\'s"),
        ("Login(password=SecretStr('@@'))", "abc"),
        ("[(b'x-api-key', b'@@')]", SHAPELESS),
        ('os.environ["CLIENT_SECRET"] = "@@"', "abc"),
        ('Error 400: {"password": "@@"}', 'a \\" b'),
        ('Error 400: {"body": "{\\"password\\": \\"@@\\"}"}', "a b"),
        ('{"user": "ann", "access_token": "@@', "abc"),
        ("ran deploy --token @@ --force", SHAPELESS),
        ("<SessionToken>@@</SessionToken>", RANDOM),
        ('Content-Disposition: form-data; name="password"\r\n\r\n@@\r\n--x', "a b"),
        ("token=@@ and more", RANDOM * 80),
        ("token: @@ and more", "a1-" * 200 + "z"),
    ],
    ids=lambda value: value[:30],
)
def test_a_value_is_known_by_what_introduces_it(template, secret):
    expected = template.replace("@@", GONE)
    assert Redactor().text(template.replace("@@", secret)) == expected
    assert Redactor().text(expected) is expected


@pytest.mark.parametrize(
    "text",
    [
        "the password is wrong",
        "Bearer of bad news, and bearer instruments",
        "Basic economy; Basic information",
        "Invalid token: expired",
        "Here is the secret: practice daily.",
        "Forgot your password: click here",
        "Prior authorization: required",
        "My favourite cookie: chocolate chip",
        'api_key = os.environ["X"]',
        "token = get_token()",
        "token = tokens[0]",
        "token = b64encode(pair).decode()",
        "api_key=api_key or default",
        "cookies: RequestsCookieJar",
        "client = OpenAI(api_key=api_key, token=self.token)",
        "connect(\n    password=db_password,\n    api_key=settings.OPENAI_API_KEY\n)",
        "self.password = password",
        "access_token = response_from_the_server",
        "def login(password: str, api_key: Optional[str] = None):",
        "class Login:\n    password: str\n    api_key: SecretStr\n",
        'password = input("Password: ") or ask("again")',
        'print("token=" + token + "!")',
        'if token == "identifier1": pass',
        'type={hidden ? "password" : "text"}',
        'headers = {"Authorization": f"Bearer {token}"}',
        'headers = {"x-api-key": api_key}',
        "API_KEY=${API_KEY}\nPASSWORD=\nTOKEN=<your token>",
        "curl -H 'Authorization: Bearer $TOKEN'",
        f'if pem.startswith("{PEM_START}"): pass',
        "max_tokens=1024, total_tokens: 1234567",
        f"next_page_token={RANDOM}&pageToken={RANDOM}",
        "sorted(rows, key=len), key: value, ?key=colour",
        "use --password to set it",
        "PWD=/home/ann",
        "task-management-dashboard-v2 and risk-assessment-2024-final",
        "sk-learn-pipeline-tutorial-2024 and sk-SK-ViktoriaNeural",
        "123e4567-e89b-12d3-a456-426614174000 call_" + RANDOM[:24],
        "sha256:" + "9f86d081884c7d65" * 4,
        "http://localhost:8080/@ann and ssh://git@example.com/a.git",
        f"{RANDOM}/AI" + f"za{RANDOM[:35]}+{RANDOM}",
        f"{RANDOM}_sk" + f"-{RANDOM}",
    ],
    ids=lambda text: text[:40],
)
def test_harmless_text_is_returned_as_it_is(redactor, text):
    assert redactor.text(text) is text


@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode, base64.encodebytes])
def test_a_key_is_found_beside_an_image_and_the_image_stays(redactor, encode):
    image = encode(random.Random(1).randbytes(600_000)).decode()
    assert redactor.text(f"{image} {KEY} {image} {KEY}") == f"{image} {GONE} {image} {GONE}"


@pytest.mark.parametrize("layout", [{}, {"indent": 2}, {"ensure_ascii": False}])
def test_nested_json_equals_what_serialising_the_marker_gives(redactor, layout):
    def serialised(secret):
        inner = json.dumps({"password": secret, "city": "Zürich", "n": 1.0}, **layout)
        return json.dumps([{"arguments": json.dumps({"body": inner})}, None], **layout)

    assert redactor.text(serialised('a "quoted" \\ one\n')) == serialised(GONE)


def test_json_escapes_do_not_hide_a_key(redactor):
    assert redactor.text('{"a":"\\u0073' + KEY[1:] + '"}') == f'{{"a":"{GONE}"}}'


def test_a_repeated_json_key_does_not_hide_a_value(redactor):
    text = '{"password": "@@", "password": "@@", "n": 1e3}'
    assert redactor.text(text.replace("@@", "abc")) == text.replace("@@", GONE)


@pytest.mark.parametrize("depth", [600, 5000])
@pytest.mark.usefixtures("full_stack")
def test_json_too_deep_to_walk_is_read_as_text(redactor, depth):
    text = "[" * depth + '{"password": "@@"}' + "]" * depth
    assert redactor.text(text.replace("@@", "abc")) == text.replace("@@", GONE)


@pytest.mark.parametrize("unit", ["pin:", "token:", "data: ", ' auth="', "://a:", " cookie: a"])
def test_a_key_is_found_after_much_repetition(redactor, unit):
    assert RANDOM not in redactor.text(unit * 3000 + "\n" + KEY)


def test_a_percent_encoded_marker_becomes_the_marker_again(redactor):
    assert redactor.text("a=%5BREDACTED%3Acredentials%5D&b=1") == f"a={GONE}&b=1"


def test_the_marker_names_the_rule(redactor):
    assert MARKER.fullmatch(redactor.text(KEY))
    assert [redactor.text(KEY)] == [f"[REDACTED:{rule}]" for rule in redactor.rules]


FRAGMENTS = [
    *("password", "token", "api_key", "Cookie", "Authorization", "Bearer ", "data: ", "--"),
    *"=:\"'\\ \n&;,{}[]()@?é\ud800",
    *("https://", "abc", SHAPELESS, KEY, GONE),
]
texts = st.lists(st.sampled_from(FRAGMENTS), max_size=12).map("".join)


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(texts)
def test_redacting_twice_equals_redacting_once(text):
    once = Redactor().text(text)
    assert Redactor().text(once) == once


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.dictionaries(texts, texts | st.lists(texts | st.integers(), max_size=3), max_size=3))
def test_json_text_is_redacted_as_its_data_is(data):
    assert json.loads(Redactor().text(json.dumps(data))) == Redactor().data(data)
