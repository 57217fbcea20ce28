"""Reading SRT, VTT and ASS."""

import contextlib
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.documents import srt

from mosstts import InputError
from mosstts.core.cues import Cue
from mosstts.documents.subtitles import read_subtitles, spoken_text, whole_sentences

TEXTS = ["Hello there.", "Yes, at 10:30.", "42", "-5 is cold & 3 < 4.", "你好，世界。"]
CUES = st.lists(
    st.tuples(st.integers(0, 400).map(lambda slot: 1001 * slot), st.integers(1, 900), st.sampled_from(TEXTS)),
    min_size=1,
    unique_by=lambda c: c[0],
)
ASS_HEAD = "[Script Info]\nTitle: x\n\n[Events]\n"
ASS_HEAD += "Format: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text\n"


def as_vtt(text):
    body = re.sub(
        r"(?m)^\d+\n(.*)( --> .*)", lambda m: f"NOTE a note\n\ncue\n{m[1]}{m[2]} line:0".replace(",", "."), text
    )
    return "WEBVTT\n\n" + body.replace("& 3 <", "&amp; 3 &lt;").replace("\n00:", "\n").replace("> 00:", "> ")


def as_ass(text):
    cues = re.findall(r"0(.*)0 --> 0(.*)0\n(.*)", text)
    lines = (
        f"Dialogue: 0,{a.replace(',', '.')},{b.replace(',', '.')},Default,,0,0,0,,{{\\an8}}{words}"
        for a, b, words in cues
    )
    return ASS_HEAD + "Comment: 0,0:00:00.00,0:00:01.00,Default,,0,0,0,,unread\n" + "\n".join(lines)


VARIANTS = [
    str,
    as_vtt,
    as_ass,
    lambda text: "\ufeff\n\n" + text.replace("\n", " \r\n"),
    lambda text: text.replace("\n\n", "\n"),
    lambda text: text.replace("\n\n", "\n\n\n").rstrip(),
    lambda text: text.replace(" --> ", "-->"),
    lambda text: re.sub(r"(-->.*\n)(.*)", r"\1<i><font color='red'>\2</font></i> [music]", text),
]


def read(*bodies, names=()):
    text = "\n\n".join(f"{n}\n00:00:{n:02},000 --> 00:00:{n:02},900\n{body}" for n, body in enumerate(bodies, 1))
    return read_subtitles(text, names)


@given(CUES, st.sampled_from(VARIANTS))
def test_every_variant_reads_as_the_clean_file(cues, variant):
    cues = [(start / 100, (start + length) / 100, text) for start, length, text in cues]
    assert read_subtitles(variant(srt(*cues))) == [Cue(*cue) for cue in sorted(cues)]


@given(CUES, st.sampled_from(VARIANTS), st.data())
def test_a_damaged_file_is_read_or_refused(cues, variant, data):
    text = variant(srt(*((start / 100, (start + length) / 100, words) for start, length, words in cues)))
    place = data.draw(st.integers(0, len(text)))
    damaged = text[:place] + data.draw(st.text(max_size=4)) + text[place + data.draw(st.integers(0, 9)) :]
    with contextlib.suppress(InputError):
        assert all(cue.text and cue.start <= cue.end for cue in whole_sentences(read_subtitles(damaged)))


@pytest.mark.parametrize(
    "timing",
    [
        "00:00:03,000 --> 00:00:0x,000",
        "00:00:03,000 00:00:04,000",
        "00:00:05,000 --> 00:00:04,000",
        "Hi",
        "00:61:00,000 --> 00:62:00,000",
    ],
)
def test_a_broken_timing_is_named_with_its_line(timing):
    with pytest.raises(InputError, match="subtitles, line 6: "):
        read_subtitles(f"{srt((1, 2, 'One.'))}\n2\n{timing}\nTwo.\n")


def test_a_broken_ass_line_and_a_file_without_cues():
    with pytest.raises(InputError, match="line 6: "):
        read_subtitles(ASS_HEAD + "Dialogue: 0,soon,later")
    with pytest.raises(InputError, match="no cue with words"):
        read_subtitles("Just some text.")


def test_speakers_and_captions():
    bodies = [
        "<v Ann>Hi.",
        "BOB: (sighs) No\nway.",
        "[ann] Yes.",
        "♪ la la ♪",
        "[thunder]",
        "- Why?\n- Because.",
        "He said this: go.",
    ]
    cues = read(*bodies, names=["Ann", "Bob"])
    assert [(cue.speaker, cue.text) for cue in cues] == [
        *[("Ann", "Hi."), ("Bob", "No way."), ("Ann", "Yes.")],
        *[("", "Why?"), ("", "Because."), ("", "He said this: go.")],
    ]
    assert cues[3].end == cues[4].start == pytest.approx(6.3)
    assert read_subtitles(ASS_HEAD + r"Dialogue: 0,0:00:01.00,0:00:02.00,D,Ann,0,0,0,,A, b\Nc.") == [
        Cue(1, 2, "A, b c.", "Ann")
    ]


def test_no_word_is_taken_for_a_name_or_a_song():
    bodies = ["记住：别开门。", "Problem: no car.", "- ♪ La la\n- Stop!", "Kim: Yes.", "Kim: No.", *["Fine."] * 4]
    assert [cue.text for cue in read(*bodies)[:5]] == [*bodies[:2], "Stop!", "Yes.", "No."]


def test_cues_that_are_one_sentence_are_joined():
    joined = whole_sentences(read("I met Mr.", "Li, and then...", "...we left.", "ANN: So", "BOB: No.", "Fine."))
    assert [cue.text for cue in joined] == ["I met Mr. Li, and then we left.", "So", "No.", "Fine."]
    assert (joined[0].start, joined[0].end) == (1, 3.9)
    assert len(whole_sentences(read(*["no stops here"] * 6, "or here?"))) == 7


@pytest.mark.parametrize(
    ("start", "end", "count"),
    [(2.5, 4, 1), (2.7, 4, 2), (1.97, 4, 1), (1.5, 4, 2), (2, 12.9, 1), (2, 13.1, 2)],
    ids=["near", "after a gap", "touching", "overlapping", "short enough", "too long"],
)
def test_only_cues_that_are_close_in_time_are_joined(start, end, count):
    assert len(whole_sentences([Cue(1, 2, "And then"), Cue(start, end, "we left.")])) == count


def test_subtitles_given_as_a_text_are_read_without_their_times():
    assert spoken_text(srt((1, 2, "One."), (3, 4, "Two."))) == "One.\nTwo."
    assert spoken_text("1\nA --> B") == "1\nA --> B"
