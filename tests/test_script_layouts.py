"""Scripts as plays, screenplays and podcasts are written."""

import pytest
from support.buzzer import Buzzer
from support.fuzzing import ROUNDS_FACTOR, damaged_text, fuzz
from support.paths import ROOT

import mosstts
from mosstts import InputError, Request
from mosstts.engine import catalog
from mosstts.text.script import MAX_CHARACTERS, parse_script, read_script

FILES = ROOT / "tests" / "data" / "scripts"
CAST = ("Ann", "Bob", "Ana", "Ben")
LATE = ["Ann: We are late.", "Bob: I know."]
SPOKEN = {
    "wrapped": [
        "Ann: We should have taken the earlier boat, because the weather was never going to hold until the evening.",
        "Bob: You said that yesterday.",
    ],
    "long-direction": ["Ann: Is anybody there?", "Bob: Only me."],
    "screenplay": LATE,
    "empty-lines": LATE,
    "numbered": LATE,
    "dots": ["Ana: Did you hear that?", "Ben: I heard nothing."],
    "film": [
        "Narrator: Rain on the window. MARA stands at the sink.",
        "MARA: You came back.",
        "TOM: I never left.",
        "MARA: Then sit down.",
    ],
    "podcast": [
        "Ana: Welcome back. Today: rain.",
        "Ben: Thanks, Ana. That was close, and it cost me $5.",
        "Ana: Quiet.",
    ],
}
TURNS = [("Mrs. Hale", "Is it late?"), ("Tom", "It is ten."), ("Mrs. Hale", "Then we go."), ("Tom", "Yes. Now.")]
LAYOUTS = {
    "play": "{name}.  {words}\n\n",
    "play without empty lines": "{NAME}. {words}\n",
    "play with directions": "{NAME} [turning to the\ndoor] {words}\n\n",
    "play in italics": "_{name}._ {words}\n\n",
    "verse": "{NAME}.\n{words}\n\n",
    "screenplay": "          {NAME} (V.O.) (CONT'D)\n        (softly)\n    {words}\n\n",
    "screenplay from a PDF": "{NAME}\n{words}\n",
    "screenplay from a word processor": "{NAME}\n\n{words}\n\n",
    "Fountain": "@{name} ^\n{words} [[louder?]]\n\n/* cut\n\nthis */\n\n> BURN TO WHITE\n\n",
    "transcript": "{name}  0:03\n{words}\n\n",
    "transcript with times": "[00:01:02.5] **{name}:** {words} \\[laughs\\]\n\n",
    "numbered": "12) {name}: {words}\n",
}


def text_of(name):
    return (FILES / f"script-{name}.txt").read_text("utf-8")


def spoken(script, cast=()):
    return [f"{line.name}: {line.words}" for line in read_script(script, cast)]


@pytest.mark.parametrize("name", SPOKEN)
def test_each_speaks_their_lines_as_typed_and_through_load_text(name):
    assert spoken(text_of(name), CAST) == SPOKEN[name]
    assert spoken(mosstts.read_text(FILES / f"script-{name}.txt"), CAST) == SPOKEN[name]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_needs_no_cast(layout):
    script = "".join(LAYOUTS[layout].format(name=name, NAME=name.upper(), words=words) for name, words in TURNS)
    assert [(line.name.title(), line.words) for line in read_script(script)] == TURNS


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("Ann: I know one\nthing: it rains.", ["Ann: I know one thing: it rains."]),
        ("Ann: We wait.\n     Then we go.\n     Or not.", ["Ann: We wait. Then we go. Or not."]),
        ("Ann: Hello\nThe door opened.", ["Ann: Hello", "Narrator: The door opened."]),
        (
            "Ann: Who was it?\nBob. It was Bob.\nBob: No.",
            ["Ann: Who was it?", "Narrator: Bob. It was Bob.", "Bob: No."],
        ),
        ("Yes. It rained.\n\nNo. It snowed.", ["Narrator: Yes. It rained.", "Narrator: No. It snowed."]),
        ("Ann: Why? [He sits]. Well . . . go [softly].", ["Ann: Why? Well... go."]),
        ("Ann. Hi.\n\nBob. Oh.\n\n[Exit.]\n\n[Enter Tom.] You!", ["Ann: Hi.", "Bob: Oh.", "Bob: You!"]),
        ("Ann: Hi.\n\x1b[1;32mBob: No.\x1b[0m", ["Ann: Hi.", "Bob: No."]),
        ("INTRO\nAnn: Hi.", ["Narrator: INTRO", "Ann: Hi."]),
        ("Ann: Sad :(\nBob: Happy :)", ["Ann: Sad :(", "Bob: Happy :)"]),
        ("ANN\nStop!\nNO WAY\n\nBOB\n12.\n\n13.", ["Ann: Stop!", "Ann: NO WAY", "Bob: 12."]),
        ("      ANN\n    Go on.\nShe sits.\n      BOB\n    No.", ["Ann: Go on.", "Narrator: She sits.", "Bob: No."]),
    ],
)
def test_a_line_without_a_name_goes_on_a_speech_only_where_the_text_shows_it(script, expected):
    assert spoken(script, CAST) == expected


def test_sound_cues_and_asides_are_listed_and_a_cast_member_is_never_a_cue():
    result = mosstts.render_script(Buzzer(catalog.NANO), Request(text_of("podcast")))
    assert list(result.tracks) == ["Ana", "Ben"]
    for listed in (
        "sound cue, line 1: [MUSIC: theme, fades under]",
        "line 4: SFX: a door",
        "line 3: (about four pounds)",
    ):
        assert listed in result.summary
    assert spoken("Music: I am a muse.", ["Music"]) == ["Music: I am a muse."]


def test_a_published_play_loses_its_licence_and_the_report_says_what_the_narrator_reads():
    mark = "*** {} OF THE PROJECT GUTENBERG EBOOK FOG ***\n"
    play = (
        "Title: Fog\n" + mark.format("START") + "\nIt is night.\n\nAnn: Hi.\n\n" + mark.format("END") + "Terms: none."
    )
    result = mosstts.render_script(Buzzer(catalog.NANO), Request(play))
    assert [cue.text for cue in result.cues] == ["It is night.", "Hi."]
    assert "what has no name: line 4" in result.summary and "licence" in result.summary


def test_a_title_page_is_left_out():
    script = parse_script("Title: Fog\nAuthor: Nobody\n\n" + text_of("film"))
    assert script.lines[0].words.startswith("Rain") and script.left_out[0].kind == "title page"


def test_too_many_characters_are_refused():
    script = "\n".join(f"Guard {number}: Hi." for number in range(MAX_CHARACTERS + 1))
    with pytest.raises(InputError, match="5,001 characters who speak"):
        read_script(script)


def test_damaged_scripts_are_read_or_refused():
    samples = [
        *map(text_of, SPOKEN),
        *(form.format(name="Al", NAME="AL", words="Hi.") * 3 for form in LAYOUTS.values()),
    ]
    pieces = [*"\n\r\t .:：()[]【】*_@^>#=!~\\1A\0\u0301\u200f", "/*", "*/", "[[", "]]"]
    pieces += ["[S1]", "INT. ", "[pause ", "\n\n"]

    def attempt(chance):
        text = damaged_text(chance.choice(samples), pieces, chance)
        assert all(line.name and line.words for line in read_script(text, chance.choice([(), CAST])))

    assert fuzz("scripts", 1000, attempt) < 500 * ROUNDS_FACTOR


def test_a_links_words_are_no_direction():
    script = "Ann: Read [our notes](https://example.org/a) first.\nBob: [laughs](softly) Yes."
    assert spoken(script) == ["Ann: Read our notes first.", "Bob: Yes."]


def test_a_character_with_one_speech_in_a_screenplay_from_a_word_processor():
    rows = [
        "INT. HALL - DAY",
        "ANN",
        "Hello.",
        "BOB",
        "(softly)",
        "Hi.",
        "ANN",
        "Go.",
        "SILENCE",
        "EXT. YARD",
        "THE END",
    ]
    assert spoken("\n\n".join(rows)) == [
        "ANN: Hello.",
        "BOB: Hi.",
        "ANN: Go.",
        "Narrator: SILENCE",
        "Narrator: THE END",
    ]
