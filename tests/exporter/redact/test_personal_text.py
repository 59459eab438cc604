"""What the built-in kinds find in text, and what they leave."""

import random
import uuid

import pytest

from playhead_exporter.redact import personal_data_in
from tests.exporter.redact.personal import VALUES, name_of, outline, redacting

FOUND = {
    "phone": "+14155550132|+1 (415) 555-0132|+1-415-555-0132|+1.415.555.0132|(415) 555-0132"
    "|(415)555-0132|415-555-0132|415.555.0132|415 555 0132|1-800-555-0199|555-123-4567"
    "|415\u2011555\u20110132|+44\u00a020\u00a07946\u00a00958|+44 (0)20 7946 0958|(+44) 20 7946 0958"
    "|0044 20 7946 0958|020 7946 0958|07700 900123|01 99 00 12 34|01.99.00.12.34"
    "|+33 1 99 00 12 34|+49 30 23125123|030 23125123|030/23125123|(02) 5550 1234|03-1234-5678"
    "|+91 98765 43210|+81-3-1234-5678|(11) 91234-5678|138 0013 8000|+55 11 91234-5678",
    "card": "4111111111111111|4111-1111-1111-1111|5555 5555 5555 4444|2223003122003222"
    "|378282246310005|3782 822463 10005|3056 930902 5904|6011111111111117|3566002020360505"
    "|6200000000000005|6205 5000 0000 0000 004|4111\u202f1111\u202f1111\u202f1111",
    "iban": "DE89370400440532013000|de89 3704 0044 0532 0130 00|GB82 WEST 1234 5698 7654 32"
    "|FR14 2004 1010 0505 0001 3M02 606|NO9386011117947|NL91-ABNA-0417-1643-00"
    "|BE68 5390 0754 7034|MT84MALT011000012345MTLCAST001S",
    "ssn": "078-05-1120|219\u201109\u20119999",
}
HARMLESS = (
    "2024-05-15T15:00:00.123456+02:00|2024-05-15 15:00:00 +0200|01.02.2024 10|05/06/2024 12:30"
    "|05-06-2024 1230|+2024-01-15 10:30|1715785200|1715785200123|1715785200123456|20240515150000"
    "|4155550132|v1.234.567.8901|1.0.0+20240115123|10.0.19045.3803|120.0.6099.109|1e+10"
    "|$1,234,567.89|+12345678.90|1 234 567 890|250 000 0000.5|+33 000 000 000|192.168.100.200"
    "|010.001.002.003|2001:db8::8a2e:370:7334|+37.77492951 -122.4194155|0.4111111111111111"
    "|[-0.0123456789, 4111111111111111.5]|HAT136, UA 1234|order 415-555-0132|ORD-415-555-0132"
    "|Order #020 7946 0958|112-1234567-1234567|978-0-306-40615-7|0-306-40615-2|02134-1234"
    "|credit_card_4421486|id_4111111111111111|4111111111111112|1111111111111117|4222222222222"
    "|41111111-1111-1111-1111-111111111111|DE88370400440532013000|DE8937040044053201300"
    "|XX89370400440532013000|2021 2022 2023 2024|01 02 03 04 05|12+34567890123|call 2024-05-15"
    "|phone: 192.168.100.200|mobile 12345678.5|tool call 1234567890|iPhone 15128256"
    "|prompt_tokens=1234567 total_tokens=2345678|react@18.2.0|logo@2x.png|3704 0044 0532 0130 00"
    "|order 219-09-9999|A-219-09-9999|219-09-9999-1|000-12-3456|219-00-9999|219099999|219 09 9999"
)


@pytest.mark.parametrize("kind", FOUND)
@pytest.mark.parametrize(
    "around", ["{}", "Use {}.", "({}), 12 times", "x={};", "7,{},8", "请用{}吧"]
)
def test_each_form_is_found(kind, around):
    found = {value: outline(redacting().text(around.format(value))) for value in forms(kind)}
    assert found == dict.fromkeys(found, around.format(f"<{kind}>"))


def forms(kind):
    return FOUND[kind].split("|")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Phone: 4155550132", "Phone: <phone>"),
        ("call me on 612 34 56 78.", "call me on <phone>."),
        ("My mobile number is 98765 43210", "My mobile number is <phone>"),
        ("tel:555-0132", "tel:<phone>"),
        ("+44 20 7946 0958 10 times", "<phone> 10 times"),
        ("Phone 415-555-0132 24 hours", "Phone <phone> 24 hours"),
        ("415-555-0132 415-555-0133", "<phone> <phone>"),
        ("415-555-0132/415-555-0133", "<phone>/<phone>"),
        ("415-555-0132x12", "<phone>x12"),
        ("2024-05-15 415-555-0132", "2024-05-15 <phone>"),
        ("whatsapp:+14155550132", "whatsapp:<phone>"),
        ("4111 1111 1111 1111 123", "<card> 123"),
        ("4111 1111 1111 1111 12/29", "<card> 12/29"),
        ("2024 4111 1111 1111 1111", "2024 <card>"),
        ("4111 1111 1111 1111 5555 5555 5555 4444", "<card> <card>"),
        ("Card number: 4222222222222", "Card number: <card>"),
        ("BE68 5390 0754 7034 from Ann", "<iban> from Ann"),
        ("4155550132@sms.carrier.com", "<email>"),
        ("b'ann@shop.com' from o'neil@shop.com", "b'<email>' from <email>"),
        (r"'to\nann@shop.com\t4111111111111111'", r"'to\n<email>\t<card>'"),
        ("tel 4155550132, so use 4155550132", "tel <phone>, so use <phone>"),
    ],
)
def test_the_context_decides(text, expected):
    assert outline(redacting().text(text)) == expected


def test_harmless_text_stays():
    assert [text for text in HARMLESS.split("|") if redacting().text(text) != text] == []


def test_generated_ids_and_numbers_stay():
    chance, redactor = random.Random(5), redacting()
    for _ in range(500):
        text = (
            f"{uuid.UUID(int=chance.getrandbits(128))} {chance.randbytes(32).hex()} "
            f"{chance.randbytes(8).hex()} {chance.gauss(0, 1):+} {chance.uniform(0, 1e6):,.2f} "
            f"{chance.randrange(10**15, 2 * 10**15)} {'.'.join(map(str, chance.randbytes(4)))}"
        )
        assert redactor.text(text) == text


@pytest.mark.parametrize(
    "spellings",
    [
        ["Ann@Shop.com", "ann@shop.com"],
        ["+1 415 555 0132", "(415) 555-0132", "1-415-555-0132", "+14155550132"],
        ["+44 (0)20 7946 0958", "0044 20 7946 0958", "+442079460958"],
        ["4111-1111-1111-1111", "4111111111111111"],
        ["gb82 west 1234 5698 7654 32", "GB82WEST12345698765432"],
    ],
)
def test_spellings_of_one_value_share_a_pseudonym(spellings):
    assert len({redacting().text(spelling) for spelling in spellings}) == 1


def test_different_values_have_different_pseudonyms():
    values = "138 0013 8000", "(380) 013-8000", "+44 20 7946 0958", "+44 20 7946 0959"
    assert len({redacting().text(value) for value in values}) == len(values)


@pytest.mark.parametrize("kind", VALUES)
def test_only_the_kinds_asked_for_go(kind):
    text, redactor = "; ".join(VALUES.values()), redacting(kind)
    assert redactor.text(text) == text.replace(VALUES[kind], name_of(kind, VALUES[kind]))
    assert redactor.pseudonyms == {name_of(kind, VALUES[kind])}


def test_redacting_again_changes_nothing():
    chance = random.Random(7)
    words = [*VALUES.values(), *forms("phone"), "EMP-12", "name=Ann", "Bob", "tel ", "12", "%40"]
    rules = *VALUES, r"pattern:EMP-\d+", "field:name", lambda text: text.replace("Bob", "X")
    for _ in range(300):
        text = "".join(chance.choice(words) + chance.choice(' ,-&"\n.') for _ in range(6))
        once = redacting(*rules).text(text)
        assert redacting(*rules).text(once) == once, text


def test_a_survey_counts_without_changing_and_without_a_key(config):
    email = VALUES["email"]
    data = {"to": [email, email], "note": f"{VALUES['iban']}", "card": 4111111111111111}
    assert personal_data_in(data) == {"email": 2, "iban": 1, "card": 1}
    assert data["to"] == [email, email]
    assert personal_data_in(f"Ring {VALUES['phone']}") == {"phone": 1}
    assert personal_data_in(redacting().data(data)) == {}
    assert not list(config.rglob("pseudonym.key"))


def test_a_social_security_number_has_one_pseudonym_however_it_is_written():
    data = [
        "078-05-1120",
        {"ssn": "078051120"},
        {"customerSSN": 78051120},
        {"social_security_number": "078 05 1120"},
    ]
    name = name_of("ssn", "078-05-1120")
    assert redacting().data(data) == [name, *(dict.fromkeys(each, name) for each in data[1:])]
    assert redacting().text("My SSN is 078 05 1120.") == f"My SSN is {name}."
    assert personal_data_in(data) == {"ssn": 4}
