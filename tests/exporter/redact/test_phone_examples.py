"""The phone rule against the example numbers of every region in `phonenumberslite`."""

import pytest

from tests.exporter.redact.personal import outline, redacting

library = pytest.importorskip("phonenumbers", reason="phonenumberslite is not installed")

FORM = library.PhoneNumberFormat
EXAMPLES = [
    (region, number)
    for region in sorted(library.SUPPORTED_REGIONS)
    for kind in (library.PhoneNumberType.FIXED_LINE, library.PhoneNumberType.MOBILE)
    if (number := library.example_number_for_type(region, kind))
]


def missed(form, before=""):
    """The region of each example that is not replaced whole."""
    texts = [(region, before + library.format_number(number, form)) for region, number in EXAMPLES]
    return [r for r, text in texts if outline(redacting("phone").text(text)) != f"{before}<phone>"]


@pytest.mark.parametrize("form", [FORM.INTERNATIONAL, FORM.E164])
def test_international_numbers_are_found_unless_they_have_four_digits(form):
    assert len(EXAMPLES) > 480
    assert set(missed(form)) <= {"NU", "TA", "TK"}


@pytest.mark.parametrize(("before", "share"), [("", 0.42), ("Phone: ", 0.92)])
def test_most_national_numbers_are_found_once_a_word_names_them(before, share):
    assert 1 - len(missed(FORM.NATIONAL, before)) / len(EXAMPLES) > share
