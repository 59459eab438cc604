from http.cookies import SimpleCookie
from urllib.parse import urlencode

import pytest

from playhead_exporter.redact import Redactor
from tests.exporter.redact.planted import GONE, KEY, RANDOM, SHAPELESS


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("https://ann:@@@example.com/a", "abc"),
        ("https://@@@example.com/a", "abc"),
        ("https://example.com/a?alt=sse&key=@@", "abc"),
        ("/a?api_key=@@&q=a%20b#top", "a%2Fb"),
        ("https://example.com/a?sv=1&sig=@@", "a%3D"),
        ("https://example.com/a?X-Amz-Credential=@@&X-Amz-Signature=@@&X-Amz-Expires=1", SHAPELESS),
        ("https://example.com/back#access_token=@@&state=1", "abc"),
        ("https://hooks.slack.com/services/@@", "T01/B02/" + RANDOM[:24]),
        ("https://api.telegram.org/bot@@/getMe", "123456789:" + RANDOM[:35]),
    ],
)
def test_a_url_loses_its_secret_and_nothing_else(template, secret):
    expected = template.replace("@@", GONE)
    assert Redactor().url(template.replace("@@", secret)) == expected
    assert Redactor().url(expected) is expected
    assert Redactor().url(template.replace("@@", "%5BREDACTED%3Acredentials%5D")) == expected


def test_a_harmless_url_is_returned_as_it_is(redactor):
    url = f"https://example.com/a%20b?pageToken={RANDOM}&code=NL&q=a+b&max_tokens=5&flag"
    assert redactor.url(url) is url


def test_a_secret_inside_a_parameter_equals_the_marker_passed_on():
    def url(secret):
        return "https://example.com/?" + urlencode({"q": f"is {secret} valid?"})

    assert Redactor().url(url(KEY)) == Redactor().url(url(GONE))
    assert RANDOM not in Redactor().url(url(KEY))


def test_a_parsed_query_is_redacted_like_a_url(redactor):
    query = [("key", "abc"), ("q", f"a {KEY}"), ("page", "2")]
    assert redactor.query(query) == [("key", GONE), ("q", f"a {GONE}"), ("page", "2")]


def test_secret_headers_go_and_the_others_stay(redactor):
    def headers(secret):
        return [
            ("Authorization", f"Bearer {secret}"),
            ("Proxy-Authorization", secret),
            ("x-goog-api-key", secret),
            ("X-Amz-Security-Token", secret),
            ("Cookie", f"a={secret}; b={secret}"),
            ("Location", f"https://example.com/a?sig={secret}"),
            ("x-ratelimit-remaining-tokens", "149999"),
            ("x-ratelimit-reset-tokens", "6m0.123s"),
            ("anthropic-ratelimit-input-tokens-reset", "2025-01-01T00:00:00Z"),
            ("Access-Control-Allow-Credentials", "true"),
            ("WWW-Authenticate", 'Bearer realm="api", error="invalid_token"'),
            ("x-request-id", "req_" + RANDOM),
        ]

    assert redactor.headers(headers("abc")) == headers(GONE)


def test_a_set_cookie_keeps_its_name_and_attributes(redactor):
    [(_, value)] = redactor.headers([("Set-Cookie", f"sid={RANDOM}==; Path=/a; HttpOnly")])
    cookie = SimpleCookie(value)["sid"]
    assert (cookie.value, cookie["path"], cookie["httponly"]) == (GONE, "/a", True)


def test_a_command_line_loses_its_secrets_and_nothing_else(redactor):
    def command(secret):
        return [
            *("env", f"OPENAI_API_KEY={secret}", "python", "agent.py", "--api-key", secret),
            *(f"--token={secret}", "-u", f"ann:{secret}", "-H", f"Authorization: Bearer {secret}"),
            *("--max-tokens", "100", "--key", "name", "--no-password", "go", "--password", "--x"),
        ]

    assert redactor.command(command("abc")) == command(GONE)


def test_a_history_that_was_clean_is_searched_again_for_a_secret_learnt_since():
    redactor = Redactor()
    history = [{"content": f"It is {SHAPELESS}."}, {"content": "Noted."}, {"content": "Go on."}]
    assert redactor.request(first := {"messages": history}) is first

    later = redactor.request({"messages": [*history, {"password": SHAPELESS}]})

    assert later["messages"][0] == {"content": f"It is {GONE}."}


@pytest.mark.parametrize("place", range(4))
def test_a_secret_is_found_wherever_a_history_is_new_or_edited(place):
    redactor, history = Redactor(), [{"content": f"Turn {number}"} for number in range(3)]
    redactor.request({"messages": history})

    edited = [*history[:place], {"content": KEY}, *history[place + 1 :]]

    assert redactor.request({"messages": edited})["messages"][place] == {"content": GONE}


@pytest.mark.parametrize("later", ['"clean"', r'"\u003a"'])
def test_a_reply_hides_no_secret_behind_a_key_that_comes_twice(later):
    assert KEY not in Redactor().body(f'{{"text": "{KEY}", "text": {later}}}')


@pytest.mark.parametrize("prefix", ["1:", "/home/ann/.pgpass:", ".pgpass:12:"])
def test_a_line_of_pgpass_loses_its_password_as_grep_shows_it(prefix):
    line = f"{prefix}db:5432:shop:ann:"
    assert Redactor().text(f"{line}Tr0ub4dor\n") == f"{line}{GONE}\n"
