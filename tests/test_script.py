"""Reading scripts, and speaking them."""

import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.cases import assert_close, demo_voice
from support.speech import Meddled, listen, said, sentences, words_of

import mosstts
from mosstts import InputError, Request, VoiceLibrary
from mosstts.engine import catalog
from mosstts.text.script import read_script

FORMS = [
    "{}: {}",
    "  {} :{} ",
    "{}：{}",
    "**{}:** {}",
    "**{}**: {}",
    "[{}] {}",
    "[{}]: {}",
    "【{}】{}",
    "{} (softly): {}",
]
FORMS += ["- {}: (sighs) {} [door slams]", "{}:\n{}\n", "[{}]\n{}\n"]


def read(script, *cast):
    return [(line.name, line.words) for line in read_script(script, cast)]


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["Alice", "Dr. Van Horn", "小明", "Guard 2"]),
            st.sampled_from(["Hello.", "Listen: it is 10:30.", "Wait [pause 2s] now.", "他说：好。"]),
            st.sampled_from(FORMS),
            st.sampled_from([str, str.upper, str.lower]),
        ),
        min_size=1,
    ),
    st.sampled_from(["\n", "\r\n", "\n\n"]),
)
def test_every_way_of_typing_a_line_reads_alike(lines, newline):
    script = "\ufeff" + newline.join(form.format(case(name), words) for name, words, form, case in lines)
    expected = [(name, words) for name, words, *_ in lines]
    assert read(script, "Alice", "Dr. Van Horn", "小明", "Guard 2") == expected


@given(st.one_of(st.text(), st.text("aB:：[]()*S1 \n")))
def test_any_text_is_read_or_refused(script):
    with contextlib.suppress(InputError):
        assert all(line.name and line.words for line in read_script(script))


@pytest.mark.parametrize("form", FORMS)
def test_names_need_no_cast(form):
    script = "\n".join(form.format(name, "Hi.") for name in ("Alice", "Bob", "ALICE"))
    assert read(script) == [("Alice", "Hi."), ("Bob", "Hi."), ("Alice", "Hi.")]


def test_what_is_no_name_goes_to_the_narrator():
    prose = [
        "He said only this: run.",
        "At 10:30 it rained (again).",
        "Chapter One: Rain",
        "See https://a.b",
        "他笑着说：你好。",
    ]
    script = "\n".join(["Alice: Hi.", "(She leaves.)", "[Thunder]", *prose, "[S1] One. [s2] Two."])
    assert read(script) == [("Alice", "Hi."), *(("Narrator", line) for line in prose), ("S1", "One."), ("S2", "Two.")]


@pytest.mark.parametrize(
    ("slip", "cast"), [("Alcie", ()), ("Alise", ()), ("Bbo", ()), ("Bov", ("Bob",)), ("Alic", ("Alice",))]
)
def test_a_likely_slip_is_reported_with_its_line_before_any_take(demo, slip, cast):
    engine, script = Meddled(demo), f"Alice: Yes.\nBob: No.\n\n{slip}: Yes.\nAlice: No.\nBob: Yes."
    with pytest.raises(InputError, match=f"line 4: {slip} looks like a slip for"):
        mosstts.render_script(engine, Request(script), dict.fromkeys(cast, demo_voice("male")))
    assert engine.requests == []


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        (
            "[SFX: door slams]\nAl: Hi. [pause: 2s]\n[pause: 1s]",
            [("Al", "Hi. [pause: 2s]"), ("Narrator", "[pause: 1s]")],
        ),
        ("[00:01:23] Al: Hi.\n(laughing) Bo: No.\n12:05 Al: Yes.", [("Al", "Hi."), ("Bo", "No."), ("Al", "Yes.")]),
        ("Date: May\n[Al] Hi.\n[Bo] Look: no.", [("Date", "May"), ("Al", "Hi."), ("Bo", "Look: no.")]),
        (
            "सीता: नमस्ते\nสมศักดิ์: สวัสดี\nインタビュアー：はい",
            [("सीता", "नमस्ते"), ("สมศักดิ์", "สวัสดี"), ("インタビュアー", "はい")],
        ),
    ],
)
def test_podcast_scripts_and_other_writing_systems(script, expected):
    assert read(script) == expected


def test_names_that_are_merely_alike_pass():
    names = [
        "Tim",
        "Tim",
        "Tom",
        "Guard 1",
        "Guard 1",
        "Guard 2",
        "Voice A",
        "Voice A",
        "Voice B",
        "王小明",
        "王小明",
        "王小红",
    ]
    assert [name for name, _ in read("\n".join(f"{name}: Hi." for name in names))] == names


def test_each_character_has_a_voice_and_a_track(demo, tmp_path):
    library = VoiceLibrary(tmp_path)
    library.save(demo_voice("female"), "bob")
    lines = list(zip(["Alice", "Bob", "Carol", "Narrator"] * 3, sentences(12), strict=True))
    script = "\n".join(f"{name}: {text}".removeprefix("Narrator: ") for name, text in lines)
    result = mosstts.render_script(demo, Request(script), dict.fromkeys(["Alice", "Zed"], demo_voice("male")), library)

    assert list(result.tracks) == ["Alice", "bob", "Carol", "Narrator"]
    assert_close(sum(track.samples for track in result.tracks.values()), result.audio.samples, 0)
    for (name, track), voice in zip(result.tracks.items(), ["male", "female", None, None], strict=True):
        words = listen(track)
        assert [word.text for word in words] == words_of(
            " ".join(text for n, text in lines if n.lower() == name.lower())
        )
        assert {word.voice for word in words} == {voice or words[0].voice}
    assert f"\nAlice: {lines[0][1]}\n" in result.subtitles and "Carol (new voice)" in result.report
    assert result.warnings == ("Zed is in the cast, but has no line.",)


def test_a_pause_on_its_own_line_and_a_model_that_cannot_clone(demo):
    result = mosstts.render_script(demo, Request("Alice: Yes.\n[pause 3s]\nBob: No."))
    assert result.cues[1].start - result.cues[0].end == pytest.approx(3) and said(result.audio) == ["yes", "no"]
    assert list(result.tracks) == ["Alice", "Bob"]
    with pytest.raises(InputError, match="cannot clone"):
        mosstts.render_script(Meddled(demo, abilities=catalog.VOICE_GENERATOR.abilities), Request("Alice: Yes."))
