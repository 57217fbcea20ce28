from hypothesis import given, settings
from hypothesis import strategies as st

from mosstts.text import dialogue, normalizer
from mosstts.text.languages import language_name

PIECES = [*"a1 .-/#@中。《》【】!?\n\x00", "https://a.b/c", "me@a.org", "[S1]"]


def test_a_shielded_span_inside_another_comes_back():
    assert normalizer.normalize("See #https://a.org/x--y and @me.") == "See #https://a.org/x--y and @me."


@settings(derandomize=True, max_examples=300, database=None, deadline=None)
@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_the_clean_ups_keep_every_letter(text):
    for cleaned in (normalizer.normalize(text), dialogue.normalize(text)):
        assert [c for c in cleaned if c in "a中"] == [c for c in text if c in "a中"]


def test_a_language_code_may_name_a_region():
    names = {"en-US": "English", "pt_BR": "Portuguese", "es-419": "Spanish", "zh-CN": "Chinese", "zh-HK": "Cantonese"}
    assert {code: language_name(code) for code in names} == names


def test_languages_by_name_or_code():
    spellings = ["auto", "zh", " EN ", "french", "Farsi"]
    assert [language_name(spelling) for spelling in spellings] == [
        None,
        "Chinese",
        "English",
        "French",
        "Persian (Farsi)",
    ]
