"""Numbers in words."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.cases import demo_voice
from support.speech import said

import mosstts
from mosstts import Request
from mosstts.text.guessing import TextLanguage, text_language
from mosstts.text.languages import NAMES
from mosstts.text.numbers.speller import NumberSpeller

ENGLISH = {
    "1,200 ships and 42 men.": "one thousand two hundred ships and forty-two men.",
    "3.14, .5 and -7": "three point one four, zero point five and minus seven",
    "In 1984, 1905 and 2005.": "In nineteen eighty-four, nineteen oh-five and two thousand five.",
    "the 1980s and '60s": "the nineteen eighties and sixties",
    "1914–1918, pages 10-20": "nineteen fourteen to nineteen eighteen, pages ten to twenty",
    "On March 3, 2021": "On March third, twenty twenty-one",
    "21 Sept. 1999 or the 2nd of May.": "the twenty-first of September nineteen ninety-nine or the second of May.",
    "2024-03-05 or 12/25/2020": "March fifth, twenty twenty-four or twelve twenty-five twenty twenty",
    "7:30, 9:05 pm, 6:00, 11am, 18:00": "seven thirty, nine oh five pm, six o'clock, eleven am, eighteen hundred",
    "$1, $3.50, £0.01, €20.00": "one dollar, three dollars and fifty cents, one penny, twenty euros",
    "$1.5 million, $20k, $5-10": "one point five million dollars, twenty thousand dollars, five to ten dollars",
    "US$20 or 5¢": "twenty US dollars or five cents",
    "the 1st, 22nd and 103rd": "the first, twenty-second and one hundred third",
    "15% of 20 km at -1°C": "fifteen percent of twenty kilometers at minus one degree Celsius",
    "3/4 cup, 2½ miles, 24/7": "three quarters cup, two and a half miles, twenty-four seven",
    "Call 555-0142, agent 007.": "Call five five five, zero one four two, agent zero zero seven.",
    "a 5-year-old in boat No. 7": "a five-year-old in boat number seven",
    "[S1] MP3 v1.5 1.2.3 ni3 https://a.org/12 b.7@c.org": "[S1] MP3 v1.5 1.2.3 ni3 https://a.org/12 b.7@c.org",
}
CHINESE = {
    "2005年3月5日，有5000年": "二零零五年三月五日，有五千年",
    "2024-02-05下午2:05": "二零二四年二月五日下午两点零五分",
    "1914-1918年，3~5天": "一九一四到一九一八年，三到五天",
    "2个人花了¥12.50和$2万": "两个人花了十二点五元和两万美元",
    "第2次，2月，12个，2000人，10010米": "第二次，二月，十二个，两千人，一万零一十米",
    "涨了１５％，约1/3，3:2": "涨了百分之十五，约三分之一，三比二",
    "-5℃，-3，20km": "零下五摄氏度，负三，二十公里",
    "拨打110或13800138000": "拨打幺幺零或幺三八零零幺三八零零零",
    "你ni3好，MP3": "你ni3好，MP3",
}
HEADINGS = {
    "Chapter XIV": "Chapter Fourteen",
    "CHAPTER I. The Period": "CHAPTER One. The Period",
    "Act II, Scene iv": "Act Two, Scene Four",
    "Book Ⅲ—The Track of a Storm": "Book Three—The Track of a Storm",
    "IX.": "Nine.",
    "I": "One",
    "V. The Wine Shop": "Five. The Wine Shop",
    "XLII The End": "Forty-Two The End",
}
NO_HEADINGS = [
    "I Am Legend",
    "I. I don't know.",
    "I—I never said so",
    "V. S. Naipaul",
    "Henry VIII",
    "Malcolm X",
    "The book I read.",
    "Part I liked, part I hated.",
    "IV fluids were given.",
    "C.",
    "CIVIL War",
]


@pytest.mark.parametrize(("language", "cases"), [("en", ENGLISH), ("zh", CHINESE)])
def test_numbers_are_spelled_as_they_are_read(language, cases):
    assert {text: NumberSpeller("spell", TextLanguage(language)).apply(text) for text in cases} == cases


def test_roman_numerals_are_spelled_in_headings_alone():
    speller = NumberSpeller("auto", TextLanguage(usual="en"))
    assert {text: speller.apply(text) for text in HEADINGS} == HEADINGS
    assert [speller.apply(text) for text in NO_HEADINGS] == NO_HEADINGS
    assert NumberSpeller("auto", TextLanguage()).apply("Kapitel IV") == "Kapitel 4"
    assert NumberSpeller("keep", TextLanguage()).apply("Chapter IV") == "Chapter IV"


@pytest.mark.parametrize(
    ("mode", "model_needs_words", "language", "text", "expected"),
    [
        ("auto", False, None, "I have 3 cats.", "I have 3 cats."),
        ("auto", True, None, "I have 3 cats.", "I have three cats."),
        ("keep", True, None, "I have 3 cats.", "I have 3 cats."),
        ("auto", True, None, "我有3只猫。", "我有三只猫。"),
        ("auto", True, None, "No me gustan 3 gatos.", "No me gustan 3 gatos."),
        ("auto", True, None, "猫が3匹います。", "猫が3匹います。"),
        ("auto", True, "French", "J'ai 3 chats.", "J'ai 3 chats."),
        ("spell", False, "French", "J'ai 3 chats et 1.000 rats.", "J'ai trois chats et 1.000 rats."),
    ],
)
def test_the_mode_the_model_and_the_language_decide(mode, model_needs_words, language, text, expected):
    assert NumberSpeller(mode, text_language(text, language), model_needs_words).apply(text) == expected


def test_the_model_reads_words_and_the_subtitles_keep_the_digits(demo):
    request = Request("IV.\n\nThis is test 3.", voices=(demo_voice("male"),))
    result = mosstts.render(demo, request, numbers="spell")
    assert said(result.audio) == ["four", "this", "is", "test", "three"]
    assert "IV." in result.subtitles and "test 3." in result.subtitles
    assert result.warnings == ()


def test_spelling_asks_for_a_language_that_is_not_clear(demo):
    result = mosstts.render(demo, Request("Tengo 3 gatos, yes, negros, grandes."), numbers="spell", plan_only=True)
    assert any("Set language" in warning for warning in result.warnings)


PIECES = [*"0123456789.,:/-$¥%½ 年٣²", "00", "1984", "th", "pm", "May ", "Part ", "IV", "9" * 5000]


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=9), st.sampled_from(["en", "zh", *NAMES]))
def test_no_text_fails_or_vanishes(pieces, language):
    assert NumberSpeller("spell", TextLanguage(language)).apply("".join(pieces))
