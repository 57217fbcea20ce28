"""A plan, a speed, a voice for quotes, and the words on which a made-up voice is anchored."""

import json
from dataclasses import replace

import pytest
from support.buzzer import Buzzer, buzzing_voice
from support.cases import demo_voice
from support.resume_jobs import SCRIPT, SUBTITLES
from support.speech import listen

import mosstts
from mosstts import InputError, Request
from mosstts.cli import main
from mosstts.documents.chapter import Chapter
from mosstts.engine import catalog
from mosstts.rendering.book import render_book
from mosstts.text.quotes import speech_spans

VOICES = (buzzing_voice(),)
LONG_LINE = "It rained all day, and nobody came to the old house by the river."


def render(text, model=catalog.TTS, **options):
    return mosstts.render(Buzzer(model), Request(text, voices=VOICES), **options)


def lengths(result):
    return [each.end - each.start for each in result.segments]


def pauses(result):
    return [after.start - before.end for before, after in zip(result.segments, result.segments[1:], strict=False)]


PLANNED = {
    "text": (mosstts.render, Request(f"Rain\n\n{LONG_LINE} [pause 2s] Yes.", voices=VOICES)),
    "script": (mosstts.render_script, Request(SCRIPT)),
    "dub": (mosstts.render_dub, Request(SUBTITLES[:150], voices=VOICES)),
}


@pytest.mark.parametrize("job", PLANNED)
def test_a_plan_lists_the_segments_of_the_render_and_makes_nothing(job, tmp_path):
    function, request = PLANNED[job]
    engine = Buzzer(catalog.TTS)
    plan = function(engine, request, plan_only=True, resume=tmp_path / "takes")
    assert engine.requests == [] and plan.audio.seconds == 0 and not (tmp_path / "takes").exists()
    for planned, made in zip(plan.segments, function(engine, request).segments, strict=True):
        assert (planned.id, planned.speaker) == (made.id, made.speaker) and planned.id in plan.report
        assert (planned.start, planned.end) == pytest.approx((made.start, made.end), abs=0.2)


def test_a_plan_shows_what_the_model_would_read_and_what_it_would_not():
    plan = render("**SQL** is here.\n\n♪ ♪\n\n* * *\n\nYes.", plan_only=True, pronunciations="SQL = sequel")
    assert [each.text for each in plan.segments] == ["sequel is here.", "Yes."]
    assert plan.report.endswith("Yes.\nLeft out, no words: ♪ ♪")


def test_the_command_plans_a_book_without_a_download(tmp_path, capsys, empty_hub):
    book = tmp_path / "book.md"
    book.write_text("# One\n\nHello world.\n\n```\nprint(1)\n```\n\n# Two\n\nGood morning.")
    command = ["book", book, "--model", "nano", "--device", "cpu", "--plan", "-o", tmp_path / "out"]
    assert main(list(map(str, [*command, "--takes", tmp_path / "plan.json"]))) == 0
    *lines, left_out = capsys.readouterr().out.splitlines()
    takes = json.loads((tmp_path / "plan.json").read_text())
    assert lines[3].startswith(f"{takes[3]['id']}  chapter 2  Narrator  ") and lines[3].endswith(" s  Good morning.")
    assert left_out == "Left out, code: print(1)"
    assert {path.name for path in tmp_path.iterdir()} == {"book.md", "plan.json"}


@pytest.mark.parametrize("speed", [0.5, 1.25, 2])
def test_speed_scales_speech_and_unmarked_pauses_and_needs_no_new_take(speed, tmp_path):
    text = f"{LONG_LINE}\n\nIt went on. [pause 2s] It stopped at last."
    plain = render(text, resume=tmp_path)
    changed = render(text, resume=tmp_path, speed=speed)
    assert lengths(changed) == pytest.approx([seconds / speed for seconds in lengths(plain)], abs=0.01)
    assert pauses(changed) == pytest.approx([0.7 / speed, 2], abs=0.01)
    assert "3 from an earlier run" in changed.report


def test_a_speed_mark_holds_to_the_end_of_its_paragraph():
    text = "It rained. [speed 0.5] It rained. [pause 1s] It rained.\n\nIt rained.\n\n[Speed 2]\n\nIt rained."
    result = render(text)
    assert {each.text for each in result.segments} == {"It rained."} and "speed" not in result.subtitles
    assert [seconds / lengths(result)[0] for seconds in lengths(result)] == pytest.approx([1, 2, 2, 1, 0.5], abs=0.01)


def test_a_speed_mark_holds_for_one_line_of_a_script():
    script = "Ann: [speed 0.5] It rained.\n[speed 2] Bob: It rained.\n[Speed 2]\nBob: It rained.\nAnn: It rained."
    result = mosstts.render_script(Buzzer(catalog.TTS), Request(script))
    assert [seconds / lengths(result)[-1] for seconds in lengths(result)] == pytest.approx([2, 0.5, 0.5, 1], abs=0.01)
    assert list(result.tracks) == ["Ann", "Bob"]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("[speed 3] Yes.", {}, r"\[speed 3\] is out of range"),
        ("[speed 90%] Yes.", {}, "not a speed that can be read"),
        ("Yes.", {"speed": 0.1}, "speed"),
        ("Yes.", {"speed": float("nan")}, "speed"),
        ("Yes.", {"numbers": "roman"}, "Use auto, spell or keep"),
    ],
)
def test_a_bad_direction_is_refused(text, options, message):
    with pytest.raises(InputError, match=message):
        render(text, **options)


def test_a_direction_that_cannot_be_followed_is_named():
    timed = Request(f"{LONG_LINE}\n\n{LONG_LINE}", voices=VOICES, seconds=10)
    result = mosstts.render(Buzzer(catalog.TTS), timed, speed=2)
    assert "the duration sets the pace" in result.report and result.audio.seconds == pytest.approx(10, rel=0.03)
    assert "no quoted speech" in render("Yes.", quote_voice=VOICES[0]).report
    assert "quote_voice was ignored" in render("“Yes.”", quote_voice=VOICES[0], single_take=True).report


# The speech of each paragraph is between ⟦ and ⟧.
@pytest.mark.parametrize(
    "marked",
    [
        "⟦“Come in,” ⟧she said. ⟦“It’s cold.”⟧",
        '⟦"Come in," ⟧she said, ⟦"and sit."⟧',
        'He said, ⟦"no". ⟧Then he left.',
        "⟦‘I don’t like the boys’ room,’ ⟧said Ann. ⟦‘It’s cold.’⟧",
        "⟦'Yes,' ⟧he said. The boys' room was cold in the '90s, so we told 'em.",
        "⟦“He said ‘no,’ and left.”⟧",
        "⟦“This speech goes on in the next paragraph.⟧",
        'The so-called "expert" read “Moby Dick” on a 12" screen.',
        "⟦„Komm herein“, ⟧sagte sie. ⟦»Es ist kalt.«⟧",
        "⟦« Entrez », ⟧dit-elle.",
        "她说：⟦“进来吧。”⟧所谓“专家”没有来。",
        "彼は⟦「はい」⟧と言った。",
        "⟦— Привет,⟧ — сказал он.⟦ — Это — мой дом.⟧",
        "⟦—Hola⟧ —dijo él—. ⟦¿Qué tal?⟧",
        "It rained — all day — and stopped.",
    ],
)
def test_quoted_speech_is_found(marked):
    paragraph = marked.replace("⟦", "").replace("⟧", "")
    expected = [piece.partition("⟧")[0] for piece in marked.split("⟦")[1:]]
    assert [paragraph[start:end] for start, end in speech_spans(paragraph)] == expected


def test_quoted_speech_is_heard_in_the_second_voice(demo):
    request = Request("Hello world. “Good morning, [pause 0.5s] how are you?” Thank you.", voices=(demo_voice("male"),))
    result = mosstts.render(demo, request, quote_voice=demo_voice("female"))
    assert "".join(word.voice[0] for word in listen(result.audio)) == "mmfffffmm"
    assert [each.speaker for each in result.segments] == ["Narrator", "Quotes", "Quotes", "Narrator"]
    assert {cue.speaker for cue in result.cues} == {""}


def reference_seconds(engine):
    return {voice.audio.seconds for request in engine.requests for voice in request.voices if voice}


@pytest.mark.parametrize("text", ["I\n\nYes.", "Rain\n\n" + "No.\n\n" * 20 + LONG_LINE, f"I\n\n{LONG_LINE}"])
def test_a_made_up_voice_is_anchored_on_several_seconds(text):
    engine = Buzzer(catalog.TTS)
    result = mosstts.render(engine, Request(text))
    (seconds,) = reference_seconds(engine)
    assert seconds >= 3 and [each.text for each in result.segments] == text.split("\n\n")


def test_a_doubtful_long_take_is_a_better_anchor_than_a_good_heading():
    engine = Buzzer(catalog.TTS)
    engine.seconds = lambda request: 15 if "rained" in request.text else engine.natural_seconds(request)
    mosstts.render(engine, Request(f"Rain\n\n{LONG_LINE}"))
    assert min(reference_seconds(engine)) > 3


def test_a_chosen_chapter_has_the_ids_and_the_takes_that_it_has_in_the_whole_book(tmp_path):
    texts = [f"Chapter 1\n\nYes.\n\n{LONG_LINE} It was day {number}." for number in (1, 2, 3)]
    chapters = [Chapter(number, "Chapter 1", text) for number, text in enumerate(texts, 1)]

    def read(chosen):
        engine = Buzzer(catalog.TTS)
        results = render_book(engine, Request(""), chosen, lambda *_: None, chapters, resume=tmp_path)
        return [each.id for _, result in results for each in result.segments], engine.requests

    all_ids, _ = read(chapters)
    assert len(set(all_ids)) == 9 and read(chapters[2:]) == (all_ids[6:], [])


@pytest.mark.parametrize("titles", [("Chapter 1", "Chapter 2"), ("The Fog", "The Sun")])
def test_a_repeated_line_keeps_its_take_when_a_text_is_cut_down_to_one_chapter(titles, tmp_path):
    first, second = (f"{title}\n\nYes.\n\nYes.\n\n" for title in titles)
    whole = render(first + second, resume=tmp_path).segments
    part = render(second, resume=tmp_path).segments
    assert [each.stored for each in part] == [each.stored for each in whole[3:]]
    assert len({each.id for each in whole}) == 6 and whole[4].stored != whole[5].stored


def test_an_edit_of_a_long_dialogue_makes_only_the_segments_around_it(tmp_path):
    turns = [f"[S{1 + number % 2}] This is turn {number}, and it goes on for a while." for number in range(120)]
    request = Request(" ".join(turns), "dialogue", voices=VOICES * 2, max_new_tokens=400)
    count = len(mosstts.render(Buzzer(catalog.TTSD), request, resume=tmp_path).segments)
    engine = Buzzer(catalog.TTSD)
    turns.insert(3, "[S1] Wait, here is a new turn, which goes on for a while.")
    mosstts.render(engine, replace(request, text=" ".join(turns)), resume=tmp_path)
    assert 20 < count < 45 and 1 <= len(engine.requests) <= 3
