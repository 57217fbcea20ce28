"""Subtitles as video sites, typesetters and converters write them."""

import pytest
from support.buzzer import Buzzer
from support.documents import srt
from support.fuzzing import ROUNDS_FACTOR, damaged_text, fuzz
from support.paths import ROOT

import mosstts
from mosstts import InputError, Request
from mosstts.documents.subtitles import parse_subtitles, read_subtitles, spoken_text, whole_sentences
from mosstts.engine import catalog

FILES = ROOT / "tests" / "data" / "subtitles"
SPOKEN = {
    "padded-cue.vtt": [(1, "Good morning."), (5, "Welcome aboard.")],
    "no-cue-numbers.srt": [(1, "Good morning."), (5, "Welcome aboard.")],
    "angle-brackets.srt": [(1, "If x<y and y>z, we stop."), (6, "Come aboard, he said.")],
    "aside-in-brackets.srt": [(1, "The ferry (the last one today) leaves at seven.")],
    "rolling-captions.vtt": [(1, "the ferry leaves"), (3.01, "at seven sharp"), (5.01, "so be early")],
    "moving-line.ass": [(1, "Wait for me!")],
    "signs-and-karaoke.ass": [(1, "Wait for me.")],
    "direction-mark.srt": [(1, "בוקר טוב."), (5, "המעבורת יוצאת.")],
    "negative-start.ass": [(0, "Wait for me.")],
    "line-breaks.srt": [(1, "The ferry is late."), (6, "We will wait here.")],
    "ruby.vtt": [(1, "港へ行こう。")],
}


def text_of(name):
    return (FILES / name).read_text("utf-8")


def timed(*cues):
    """SRT whose texts keep their line ends."""
    return srt(*((start, end, text.replace("\n", "|")) for start, end, text in cues)).replace("|", "\n")


def ass(*events):
    """Each event is (style, effect, text), and they follow each other."""
    lines = (
        f"Dialogue: 0,0:00:{2 * n:02}.00,0:00:{2 * n + 1:02}.00,{style},,0,0,0,{effect},{text}"
        for n, (style, effect, text) in enumerate(events)
    )
    return "\n".join(["[Events]", *lines])


def texts(subtitles):
    return [cue.text for cue in read_subtitles(subtitles)]


@pytest.mark.parametrize("name", SPOKEN)
def test_what_reaches_the_model_in_a_dub_and_in_a_plain_reading(name):
    engine = Buzzer(catalog.NANO)
    result = mosstts.render_dub(engine, Request(mosstts.read_text(FILES / name)))
    assert [(cue.start, cue.text) for cue in result.cues] == SPOKEN[name]
    assert spoken_text(text_of(name)).splitlines() == [text for _, text in SPOKEN[name]]


def test_the_report_and_the_plan_tell_what_is_left_out():
    request = Request(text_of("signs-and-karaoke.ass"))
    result = mosstts.render_dub(Buzzer(catalog.NANO), request)
    assert "the styles Sign, OP-Romaji are left out" in result.warnings[0]
    assert "Left out: sign (1), song (1).\n  sign, line 7: TICKET OFFICE" in result.summary
    assert "song, line 8: umi" in mosstts.render_dub(Buzzer(catalog.NANO), request, plan_only=True).plan


@pytest.mark.parametrize(
    ("cues", "expected"),
    [
        ([(0, 2, "we go"), (2, 4, "we go\nat ten"), (4, 6, "at ten\nor not")], ["we go", "at ten", "or not"]),
        ([(0, 2, "a"), (2, 4, "a\nb"), (4, 6, "a\nb\nc"), (6, 8, "b\nc\nd")], ["a", "b", "c", "d"]),
        (
            [(0, 2, "go"), (2, 2.01, "go"), (2.01, 4, "go\ngo"), (4, 4.01, "go"), (4.01, 6, "go\nnow")],
            ["go", "go", "now"],
        ),
        ([(0, 1, "we"), (1, 2, "we go"), (2, 3, "we go on"), (3, 4, "now")], ["we go on", "now"]),
        ([(0, 1, "<u>We</u> go."), (1, 2, "We <u>go.</u>")], ["We go."]),
        ([(n / 25, (n + 1) / 25, "Wait.") for n in range(50)], ["Wait."]),
        ([(0, 1, "No!"), (1, 2, "No!")], ["No!", "No!"]),
        ([(0, 1, "No"), (1, 2, "No way")], ["No", "No way"]),
    ],
    ids=["rolling", "three lines", "said twice while rolling", "growing", "lit", "frames", "twice", "alike"],
)
def test_words_that_are_shown_again_are_spoken_as_often_as_they_are_said(cues, expected):
    assert texts(timed(*cues)) == expected


def test_a_line_that_stays_up_under_the_next_ends_where_that_one_starts():
    cues = read_subtitles(srt(*((2 * n, 2 * n + 4, f"line {n}") for n in range(5))))
    assert [cue.end for cue in cues] == [2, 4, 6, 8, 12]


@pytest.mark.parametrize(
    ("marked", "expected"),
    [
        ("If a<b and b>c, go.", "If a<b and b>c, go."),
        ('{\\an8}<font color="#fff"><I>Go</I></font> <odd>on</odd>.', "Go on."),
        ("<c.loud><lang en-GB>Go</lang></c>&nbsp;on&#33;&lrm;", "Go on!"),
        ("R&D&notes &lt;3", "R&D&notes <3"),
        ("<ruby>港<rp>(</rp><rt>みなと</rt><rp>)</rp></ruby>へ", "港へ"),
        ("<laughs> I just (sighs) went. (She walks out slowly)", "I just went."),
        (f"Go &#{'9' * 5000};", f"Go &#{'9' * 5000};"),
    ],
    ids=lambda text: text[:20],
)
def test_only_markup_and_captions_are_dropped(marked, expected):
    assert texts(srt((1, 2, marked))) == [expected]


def test_signs_and_songs_are_told_by_name_by_effect_and_by_place():
    subtitles = ass(
        ("Default", "", "One."),
        ("Ed", "", "Two."),
        ("Default", "", r"{\pos(1,2)}Three."),
        ("Default", "", r"{\p1}m 0 0 l 9 9{\p0}Four.{a comment}"),
        ("Board", "", r"{\pos(1,2)}EXIT"),
        ("EDTL", "", "la"),
        ("屏幕字", "", "出口"),
        ("Default", "fx", "la"),
        ("Default", "", r"{\kf20}la"),
    )
    assert texts(subtitles) == ["One.", "Two.", "Three.", "Four."]
    assert texts(ass(("Default", "", r"{\k20}All {\k20}lit."))) == ["All lit."]
    with pytest.raises(InputError, match="styles OP are left out"):
        read_subtitles(ass(("OP", "", "la")))


def test_webvtt_names_notes_and_stray_text():
    vtt = "WEBVTT\n \nfirst\n00:01.000 --> 00:02.000\nOne.\n \nNOTE x\n \n"
    vtt += "second\n00:03.000 --> 00:04.000\nTwo.\n\nLost.\n"
    result = parse_subtitles(vtt)
    assert [cue.text for cue in result.cues] == ["One.", "Two."]
    assert [each.text for each in result.left_out] == ["Lost."] and "line 10" in result.warnings[0]


def test_two_languages_at_once_get_a_warning():
    cues = [(n, n + 1, f"{word} {n}.") for n in range(3) for word in ("Boat", "Boot")]
    assert "two languages" in parse_subtitles(srt(*cues)).warnings[0]


def test_only_what_is_spoken_counts_towards_the_limit_of_a_text():
    typeset = ass(("Default", "", "Yes."), ("Sign", "", "{\\p1}" + "m 0 0 l 9 9 " * 200_000))
    for render in (mosstts.render_dub, mosstts.render):
        assert [cue.text for cue in render(Buzzer(catalog.NANO), Request(typeset)).cues] == ["Yes."]
    too_long = {"spoken characters": "Yes. " * 400_001, "lines": "a\n" * 300_000, "characters": "a" * 30_000_000}
    for unit, text in too_long.items():
        with pytest.raises(InputError, match=rf"\d {unit}, and the limit is"):
            read_subtitles(timed((1, 2, "No.")) + text)


def test_damaged_subtitles_are_read_or_refused():
    pieces = ["\n", "\r", " ", "-", "-->", ":", ",", "9", "²", "٣", "<", ">", "<v ", "{", "}", "\\p1", "&#", ";", "\0"]
    pieces += ["(", "[", "♪", "*", "...", "A:", "[Events]\n", "Format:", "\u200f", "\x1b[2J", "[pause ", "\ud800"]
    samples = [text_of(name) for name in SPOKEN]

    def attempt(chance):
        text = damaged_text(chance.choice(samples), pieces, chance)
        spoken_text(text)
        assert all(cue.text and 0 <= cue.start <= cue.end for cue in whole_sentences(read_subtitles(text)))

    assert 0 < fuzz("subtitles", 1000, attempt) < 1000 * ROUNDS_FACTOR
