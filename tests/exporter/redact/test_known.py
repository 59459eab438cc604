import base64
import gc
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote_plus

import pytest

from playhead_exporter.redact import Redactor
from tests.exporter.redact.planted import GONE, KEY, SHAPELESS


def test_a_value_removed_by_name_goes_from_earlier_in_the_same_call(redactor):
    data = [f"use {SHAPELESS}", {"access_token": SHAPELESS}]
    assert redactor.data(data) == [f"use {GONE}", {"access_token": GONE}]


def test_text_once_found_clean_is_read_again_when_a_secret_is_learnt(redactor):
    data = {SHAPELESS: f"use {SHAPELESS}"}
    assert redactor.data(data) is data
    redactor.learn_headers([("X-Api-Key", SHAPELESS)])
    assert redactor.data(data) == {GONE: f"use {GONE}"}


def test_redactors_do_not_share_what_they_learn(redactor):
    redactor.data({"password": SHAPELESS})
    assert Redactor().text(SHAPELESS) == SHAPELESS


@pytest.mark.parametrize(
    "header",
    [
        ("Authorization", f"Bearer {SHAPELESS}"),
        ("authorization", "Basic " + base64.b64encode(f"ann:{SHAPELESS}".encode()).decode()),
        ("Cookie", f"tz=Europe/Amsterdam; sid={SHAPELESS}"),
        ("Ocp-Apim-Subscription-Key", SHAPELESS),
    ],
)
def test_a_request_header_teaches_its_secret_and_nothing_else(redactor, header):
    redactor.learn_headers([header, ("Idempotency-Key", "0a1b2c3d4e5f6a7b8c")])
    rest = "ann Europe/Amsterdam 0a1b2c3d4e5f6a7b8c"
    assert redactor.text(f"{SHAPELESS} {rest}") == f"{GONE} {rest}"


@pytest.mark.parametrize("word", ["test", "password", "not-needed", "true", "12345678", "/run/key"])
def test_an_ordinary_word_is_never_hunted(monkeypatch, word):
    monkeypatch.setenv("SHOP_API_KEY", word)
    redactor = Redactor()
    redactor.learn_headers([("Authorization", f"Bearer {word}")])
    redactor.data({"password": word})
    assert redactor.text(f"it is {word} here") == f"it is {word} here"


def test_a_known_value_is_found_when_encoded_for_a_form(redactor):
    redactor.data({"password": "p@ss/w0rd&more"})
    assert redactor.text("x=" + quote_plus("p@ss/w0rd&more")) == f"x={GONE}"


@pytest.mark.parametrize(
    ("name", "value"),
    [("SHOP_TOKEN", SHAPELESS), ("SHOP_KEY", SHAPELESS), ("DB_URL", f"pg://a:{SHAPELESS}@db/x")],
    ids=["token", "key", "url"],  # pytest puts the id in the environment
)
def test_a_change_of_environment_is_noticed(monkeypatch, redactor, name, value):
    assert redactor.text(SHAPELESS) == SHAPELESS
    monkeypatch.setenv(name, value)
    assert Redactor().text(SHAPELESS) == redactor.text(SHAPELESS) == GONE


@pytest.mark.parametrize("name", ["BUILD_ID", "PWD", "CACHE_KEY", "SHOP_TOKEN_FILE"])
def test_other_environment_variables_are_not_secrets(monkeypatch, name):
    monkeypatch.setenv(name, SHAPELESS)
    assert Redactor().text(SHAPELESS) == SHAPELESS


def test_passing_on_a_marker_equals_passing_on_the_token():
    def later_call(token):
        return {
            "session": token,
            "password": f"v1:{token}",
            "headers": {"Authorization": f"Bearer {token}"},
            "form": f"t={quote_plus(token)}&n=1",
        }

    recording = Redactor()
    stub = recording.data({"access_token": SHAPELESS})
    stored = recording.data(later_call(SHAPELESS))
    assert Redactor().data(later_call(stub["access_token"])) == stored


def test_a_placeholder_key_redacts_to_what_the_real_one_did():
    assert Redactor().data({"api_key": "placeholder"}) == Redactor().data({"api_key": KEY})


def test_threads_each_see_their_secret_removed_once_learnt(redactor):
    def learn_and_redact(number):
        secret = f"{SHAPELESS}{number:03}"
        redactor.text(secret)
        redactor.learn_headers([("api-key", secret)])
        return redactor.text(secret)

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(learn_and_redact, range(200))) == {GONE}


def test_only_the_latest_secrets_are_remembered(redactor):
    secrets = [f"{SHAPELESS}{number:03}" for number in range(300)]
    redactor.learn_headers([("api-key", secret) for secret in secrets])
    assert redactor.data([secrets[0], secrets[-1], 1]) == [secrets[0], GONE, 1]


def test_memory_for_clean_text_is_bounded(redactor):
    tracemalloc.start()
    try:
        for number in range(30):
            redactor.text(f"{number}" + "a" * 1_000_000)
        gc.collect()
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < 10_000_000


@pytest.mark.parametrize("words", [1, 200], ids=["short", "long"])
def test_text_that_one_redactor_found_clean_is_searched_for_what_another_knows(redactor, words):
    text = "word " * words + SHAPELESS
    assert Redactor().text(text) is text
    redactor.learn_headers([("X-Api-Key", SHAPELESS)])
    assert redactor.text(text) == "word " * words + GONE


def test_a_secret_in_long_text_is_removed_each_time_that_it_comes():
    text = "word " * 200 + KEY
    assert Redactor().text(text) == Redactor().text(text) == "word " * 200 + GONE


def test_a_header_once_found_clean_is_read_again_when_a_secret_is_learnt(redactor):
    echoed = [("X-Echo", SHAPELESS)]
    assert redactor.headers(echoed) == echoed
    redactor.learn_headers([("X-Api-Key", SHAPELESS)])
    assert redactor.headers(echoed) == [("X-Echo", GONE)]


def test_a_header_teaches_its_secret_again_after_many_others_have_displaced_it(redactor):
    for _ in range(2):
        redactor.learn_headers([("X-Api-Key", SHAPELESS)])
    redactor.data([{"password": f"hunter2-{number:04}"} for number in range(300)])
    assert redactor.text(SHAPELESS) == SHAPELESS
    redactor.learn_headers([("X-Api-Key", SHAPELESS)])
    assert redactor.text(SHAPELESS) == GONE
