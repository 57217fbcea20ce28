"""Comparing words, and a real Whisper."""

import sys

import pytest
import torch
from support.cases import demo_voice
from support.paths import DEMO, whisper_folder
from support.speech import Meddled

import mosstts
from mosstts import Audio, CheckpointError, InputError, Request
from mosstts.cli import main
from mosstts.core.types import Heard
from mosstts.listening.matching import compare

PHRASES = ["Hello world, this is a test.", "Good morning, how are you today?", "Five six seven eight.", "Thank you."]


@pytest.fixture(scope="module")
def whisper():
    return mosstts.load_listener(whisper_folder(), device="cpu")


@pytest.mark.parametrize(
    ("meant", "heard", "language", "passes"),
    [
        ("Seven, EIGHT!", "7 8", "en", True),
        ("one two three four", "1234", "en", True),
        ("In nineteen eighty-four, the third", "in 1984 the 3rd", "en", True),
        ("It costs 1,200 dollars, or 5 percent.", "It costs $1200 or five%", "en", True),
        ("Vingt et un élèves", "21 eleves", "fr", True),
        ("他有二十五本书", "她有25本書", "zh", True),
        ("Say /həloʊ/ now [laugh]", "Say hello now", "en", True),
        ("five six seven", "5 6 8", "en", False),
        ("Good morning, how are you?", "Good morning.", "en", False),
        ("今天天气很好", "我们明天出发", "zh", False),
        ("so it went on " * 20 + "but this phrase was skipped", "so it went on " * 20, "en", False),
        ("Hello.", "", "en", False),
        ("Chapter XIV", "Chapter 14.", "en", True),
        ("IX.", "Nine.", "en", True),
        ("Chapter XIV", "Chapter 16.", "en", False),
        ("Two.", "too", "en", True),
        ("One for eight knights", "won 4 ate nights", "en", True),
        ("I know it isn't Dr. Katherine's", "I no it is not doctor Catherines", "en", True),
        (
            "At 7:00 on March 3, 2021 I paid $3.50",
            "at seven o'clock on March 3rd 2021 I paid three dollars fifty",
            "en",
            True,
        ),
        ("a hundred and five went 20 km", "105 went twenty kilometres", "en", True),
        ("Hmm. Oh, the boat is late.", "A boat is late.", "en", True),
        ("Er kam 2005 mit einer Frau", "Er kam zweitausendfünf mit eine Frau", "de", True),
        ("около двух часов", "около 2 часов", "ru", True),
        ("他在2005年买了两本书", "他在二零零五年買了2本書", "zh", True),
        ("你好ni3 hao3，朋友", "你好你好朋友", "zh", True),
        ("Henry the Eighth, in the nineteen eighties", "Henry VIII, in the 1980s", "en", True),
        ("2½ miles on 2024-03-05", "two and a half miles on March 5th, 2024", "en", True),
        ("W-w-what? Shh! Room one oh one.", "What? Room 101.", "en", True),
        ("Okonkwo drove from Llandudno", "A conco trove from and out no", "en", True),
        ("约1/3的人花了¥12.50", "约三分之一的人花了十二点五元", "zh", True),
        ("Er kam 2005", "Er kam 2006", "de", False),
        ("Ich habe ihn gestern nicht gesehen", "Ich habe ihn gestern gesehen", "de", False),
        ("我们明天不去北京看他", "我们明天去北京看他", "zh", False),
        ("我们明天买十五本书给他", "我们明天买十六本书给他", "zh", False),
        ("你明天来吗？好。那我们就在车站见面。", "你明天来吗那我们就在车站见面", "zh", False),
    ],
)
def test_only_the_words_count(meant, heard, language, passes):
    assert (compare(meant, heard, language).mistakes == []) == passes


LONG_TAKE = "The ferry had left the harbour before dawn. {} The gulls followed it until the island came into view."


@pytest.mark.parametrize(
    ("meant", "heard", "finding"),
    [
        ("We did not wait.", "We did wait.", "“not” is missing"),
        ("We can't wait.", "We can wait.", "“not” is missing"),
        ("It had fifteen seats.", "It had 50 seats.", "“fifteen” became “50”"),
        ("It had 101 seats.", "It had 110 seats.", "“101” became “110”"),
        ("It was unsafe.", "It was safe.", "“unsafe” became “safe”"),
        ("I do. I really do.", "I really do.", "is missing"),
        ("Mr. Penhallow had never been.", "Mr. Penn Hello had been.", "“never” is missing"),
        ("It had 1984 seats.", "It had 1985 seats.", "became"),
        ("It rained.", "", "“It rained” is missing"),
        ("It rained.", "It rained. It rained.", "“It rained” was added"),
        ("Are you cold? Me?", "Are you cold?", "“Me” is missing"),
        ("We drank coffee.", "We drank whisky and soda.", "“coffee” became"),
    ],
)
def test_a_small_fault_in_a_long_take_is_named(meant, heard, finding):
    (mistake,) = compare(LONG_TAKE.format(meant), LONG_TAKE.format(heard), "en").mistakes
    assert finding in str(mistake)


def test_a_short_take_is_heard_in_the_language_of_the_whole_text(demo):
    languages = []

    class Mishearing:
        def hear(self, audio, language, on_progress):
            languages.append(language)
            return Heard("too" if audio.seconds < 1.2 else "Hello world. This is the test", "en")

    request = Request("II.\n\nHello world, this is a test.", voices=(demo_voice("male"),))
    result = mosstts.render(demo, request, listener=Mishearing())
    assert languages == ["English", "English"] and result.warnings == ()


@pytest.mark.parametrize("voice", ["male", "female"])
def test_whisper_passes_good_takes(demo, whisper, voice):
    result = mosstts.render(demo, Request("\n".join(PHRASES), voices=(demo_voice(voice),)), listener=whisper)
    assert result.warnings == () and "0 retries" in result.report


def test_whisper_catches_a_wrong_take(demo, whisper):
    (wrong,) = demo.generate([Request(PHRASES[0], voices=(demo_voice("male"),))])
    (warning,) = mosstts.render(Meddled(demo, lambda *_: wrong), Request(PHRASES[1]), listener=whisper).warnings
    assert "has wrong words" in warning and "this is a test" in warning.lower()


def test_whisper_hears_beyond_its_30_seconds_and_can_be_cancelled(whisper):
    first, last = (demo_voice(name).audio.samples for name in ("female", "male"))
    audio = Audio(torch.cat([first, torch.zeros(1, 26 * 24000), last], 1), 24000)
    heard = whisper.hear(audio)
    assert heard.language == "en" and "hello world" in heard.text.lower() and "today" in heard.text
    with pytest.raises(ZeroDivisionError):
        whisper.hear(audio, None, lambda _: 1 / 0)


def test_verify_scores_speech_and_a_clone(capsys):
    assert main(["verify", "demo", "--device", "cpu", "--listener", str(whisper_folder())]) == 0
    assert capsys.readouterr().out.count("\nok ") == 4


def test_a_wrong_listener_is_named(monkeypatch):
    with pytest.raises(CheckpointError, match="does not hold a Whisper model"):
        mosstts.load_listener(DEMO / "model")
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(InputError, match="pip install transformers"):
        mosstts.load_listener("base")
