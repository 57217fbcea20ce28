"""The list of pronunciations, as people type and paste it."""

import pytest

from mosstts import InputError
from mosstts.text.pronunciations import MAX_LIST_CHARACTERS, Pronunciations


@pytest.mark.parametrize(
    "line",
    [
        "quay => key",
        "quay -> key",
        "quay → key",
        '"quay" = "key"',
        "“quay” = “key”",
        "'quay' = 'key',",
        "quay\tkey",
        "- quay = key # as in a door",
        '"quay = key"',
    ],
)
def test_forms_of_an_entry(line):
    assert Pronunciations(line).apply("We reached the quay.") == "We reached the key."


def test_two_equals_signs_ask_for_the_exact_case():
    said = Pronunciations("US == U S\nPolish == poe lish\npolish = pol ish")
    assert said.apply("Us, US, us; Polish, POLISH") == "Us, U S, us; poe lish, pol ish"
    assert Pronunciations("US = U S").apply("us") == "U S"


@pytest.mark.parametrize(
    ("lines", "text", "message"),
    [
        ("a = b\nquay =", "", "line 2: 'quay =' is not"),
        ("a = " + "word " * 10_000, "", "line 1.*is too long"),
        ("a = " + "word " * 190, "a " * 10_000, "over 10 times as long"),
        ("a = b\n" * (MAX_LIST_CHARACTERS // 5), "", "has over 2,000,000 characters"),
    ],
    ids=["no saying", "a long saying", "a text that swells", "a long list"],
)
def test_refusals(lines, text, message):
    with pytest.raises(InputError, match=message):
        Pronunciations(lines).apply(text)


def test_the_limit_on_growth_counts_all_paragraphs_together():
    said = Pronunciations("a = " + "word " * 190)
    assert said.apply("a.").count("word") == 190
    with pytest.raises(InputError, match="over 10 times as long"):
        for _ in range(2000):
            said.apply("a.")
