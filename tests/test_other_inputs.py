"""What Chatterbox and CosyVoice3 are asked, and what users are told, in every kind of job."""

from dataclasses import replace

import openai
import pytest
from support.buzzer import Buzzer, buzzing_voice
from support.documents import srt
from support.paths import ROOT
from support.served import client_of, served

import mosstts
from mosstts import InputError, Request, Sampling, cli
from mosstts.cli.commands import opening
from mosstts.engine import catalog
from mosstts.engine.adapting import adapt_request
from mosstts.engine.catalog import CHATTERBOX, CHATTERBOX_TURBO, COSYVOICE3
from mosstts.listening.matching import compare
from mosstts.text import model_tags
from mosstts.text.language_signs import tell_language

TRANSCRIPT = "These are the words that the reference says, and they take about six seconds to say."
VOICE = buzzing_voice(6, TRANSCRIPT)
LONG_TEXT = "This is the first paragraph of the text.\n\nAnd here is the second one.\n\nThe third is the last."
SENTENCES = {
    "Arabic": "صباح الخير، كيف حالك اليوم؟",
    "Chinese": "你好，Dan！今天天气很好。",
    "Danish": "Jeg ved ikke, hvad han har købt af mig.",
    "Dutch": "Ik weet niet wat hij vandaag heeft gekocht.",
    "English": "The train left before we reached the station.",
    "Finnish": "En tiedä, mitä hän on ostanut tänään.",
    "French": "Le train est parti avant notre arrivée.",
    "German": "Der Zug fuhr ab, bevor wir den Bahnhof erreichten.",
    "Greek": "Καλημέρα, τι κάνεις σήμερα;",
    "Hebrew": "בוקר טוב, מה שלומך היום?",
    "Hindi": "आज मौसम बहुत अच्छा है।",
    "Italian": "Il treno è partito prima che arrivassimo.",
    "Japanese": "今日は天気がいいですね。",
    "Korean": "안녕하세요, Ann Cleo.",
    "Malay": "Saya tidak tahu apa yang dia beli.",
    "Norwegian": "Jeg vet ikke hva han har kjøpt av meg.",
    "Polish": "Pociąg odjechał, zanim dotarliśmy na stację.",
    "Portuguese": "O trem partiu e nós não chegamos à estação.",
    "Russian": "Поезд ушёл раньше, чем мы пришли.",
    "Spanish": "El tren salió antes de que llegáramos a la estación.",
    "Swahili": "Treni iliondoka kabla ya sisi kufika katika kituo.",
    "Swedish": "Tåget gick innan vi kom till stationen, och det är synd.",
    "Turkish": "Biz istasyona varmadan önce tren çok hızlı kalktı.",
}


def texts(engine):
    return [request.text for request in engine.requests]


@pytest.mark.parametrize(
    ("model", "fields", "warning"),
    [
        (CHATTERBOX_TURBO, {"frames": 50}, "Duration control was ignored"),
        (CHATTERBOX_TURBO, {"prefix": VOICE}, "cannot continue"),
        (CHATTERBOX_TURBO, {"exaggeration": 1}, "exaggeration was ignored"),
        (CHATTERBOX_TURBO, {"text": SENTENCES["German"]}, "speaks only English, and the text seems to be German"),
        (CHATTERBOX_TURBO, {"text": "Hello. [laughter] [laugh] [Laugh]"}, "has no tag [laughter], [Laugh], and"),
        (CHATTERBOX, {"codebooks": 4}, "n_vq_for_inference was ignored"),
        (CHATTERBOX, {"instruction": "Softly."}, "instruction was ignored"),
        (CHATTERBOX, {"language": "cs"}, "not trained on Czech, so it reads the text as English"),
        (CHATTERBOX, {"text": "Rhabarber."}, "not clear, so Chatterbox Multilingual reads it as English"),
        (COSYVOICE3, {"guidance": 0.3}, "guidance was ignored"),
        (COSYVOICE3, {"text": "Hello <b>there</b>."}, "has no tag <b>, </b>"),
        (COSYVOICE3, {"instruction": "Softly."}, "transcript of the reference was ignored"),
        (catalog.TTS, {"exaggeration": 1}, "exaggeration was ignored"),
        (catalog.TTS, {"guidance": 0}, "guidance was ignored"),
    ],
)
def test_what_a_model_cannot_use_is_named(model, fields, warning):
    (given,) = adapt_request(replace(Request("Hello there.", voices=(VOICE,)), **fields), model)[1]
    assert warning in given


@pytest.mark.parametrize("single_take", [False, True])
@pytest.mark.parametrize(
    ("name", "fields", "message"),
    [
        ("cosyvoice3", {}, "has no voice of its own. Give it reference_audio"),
        ("cosyvoice3", {"voices": (buzzing_voice(0.4),)}, "too short: 0.40 s"),
        ("chatterbox", {"guidance": 2.5}, "^guidance is 2.5. Set it between 0 and 2"),
        ("chatterbox", {"exaggeration": -1}, "^exaggeration is -1"),
        ("chatterbox-turbo", {"sampling": Sampling(1, 1, 1001)}, "between 1 and 1000"),
        ("nano", {"sampling": Sampling(1, 1, 501)}, "between 1 and 500"),
    ],
)
def test_refused_before_any_download(name, fields, message, single_take, tmp_path):
    engine = mosstts.load(name, device="cpu", defer_download=True)
    with pytest.raises(InputError, match=message):
        mosstts.render(engine, Request("Hello.", **fields), single_take=single_take, resume=tmp_path)


def test_each_model_gets_its_own_guidance_and_sampling():
    assert adapt_request(Request("Rain.", task="sound"), catalog.SOUND_EFFECT_V2)[0].guidance == 4
    with pytest.raises(InputError, match="between 1 and 20"):
        adapt_request(Request("Rain.", task="sound", guidance=0.5), catalog.SOUND_EFFECT_V2)
    engine = Buzzer(CHATTERBOX)
    for request in (Request("Hello."), Request("Hello.", guidance=0, exaggeration=1, sampling=CHATTERBOX.sampling)):
        result = mosstts.render(engine, request)
        assert not result.warnings
    assert "Language: English, exaggeration 1, guidance 0\n" in result.report
    assert [(each.guidance, each.exaggeration, each.sampling.top_k) for each in engine.requests] == [
        (0.5, 0.5, 8194),
        (0, 1, 8194),
    ]


def test_all_of_multilinguals_languages_are_told_apart():
    assert {name: tell_language(text).name for name, text in SENTENCES.items()} == {n: n for n in CHATTERBOX.languages}


def test_a_paragraph_in_another_language_gets_its_tag_unless_one_was_named():
    text = "\n\n".join([SENTENCES["French"]] * 3 + ["Paris.", SENTENCES["German"], SENTENCES["Chinese"]])
    for named, expected in [(None, ["French"] * 4 + ["German", "Chinese"]), ("no", ["Norwegian"] * 6)]:
        engine = Buzzer(CHATTERBOX)
        (warning,) = mosstts.render(engine, Request(text, language=named)).warnings
        assert ("leaves out Chinese characters" if named else "reads 1 as German, 1 as Chinese") in warning
        assert [request.language for request in engine.requests] == expected


def test_the_built_in_voice_needs_no_anchor_and_a_render_resumes(tmp_path):
    engine = Buzzer(CHATTERBOX_TURBO)
    for _ in range(2):
        result = mosstts.render(engine, Request(LONG_TEXT), resume=tmp_path)
    assert [[request.voices for request in call] for call in engine.calls] == [[(None,)] * 3]
    assert "with 0 retries; 3 from an earlier run" in result.report and not result.warnings


@pytest.mark.parametrize(
    ("model", "instruction", "transcript"),
    [(COSYVOICE3, "", TRANSCRIPT), (COSYVOICE3, "Softly.", ""), (CHATTERBOX, "", "")],
)
def test_a_transcript_reaches_only_the_model_that_reads_it(model, instruction, transcript):
    engine = Buzzer(model)
    request = Request(LONG_TEXT, voices=(VOICE,), instruction=instruction)
    mosstts.render(engine, request)
    mosstts.render(engine, replace(request, text="[S1] Hello. [S2] Good day.", task="dialogue", voices=(VOICE, VOICE)))
    mosstts.render_script(engine, replace(request, text="Ann: Hello.", voices=()), {"Ann": VOICE})
    list(mosstts.stream(engine, request))
    assert len(engine.requests) == 9
    assert {(each.voices[0].transcript, each.instruction) for each in engine.requests} == {(transcript, instruction)}


@pytest.mark.parametrize("single_take", [False, True])
def test_a_reference_over_30_s_is_cut_and_loses_its_transcript(single_take):
    engine = Buzzer(COSYVOICE3)
    request = Request("Hello.", voices=(buzzing_voice(31, TRANSCRIPT * 5),))
    result = mosstts.render(engine, request, single_take=single_take)
    (voice,) = engine.requests[0].voices
    assert 12 <= voice.audio.seconds <= 20 and not voice.transcript
    assert "longer than the 30 s" in result.warnings[0] and "without the transcript" in result.warnings[0]


def test_characters_without_a_voice_are_named():
    script = Request("Ann: Hello.\nBob: Good day.\nCleo: Yes.")
    engine = Buzzer(COSYVOICE3)
    with pytest.raises(InputError, match=r"a voice in the cast or the library to Bob, Cleo\.$"):
        mosstts.render_script(engine, script, {"Ann": VOICE})
    with pytest.raises(InputError, match=r"a reference to S2\.$"):
        mosstts.render(engine, Request("[S1] Hello. [S2] Good day.", task="dialogue", voices=(VOICE,)))
    assert not engine.calls
    report = mosstts.render_script(Buzzer(CHATTERBOX_TURBO), script, {"Ann": VOICE}).report
    assert "Bob, Cleo share the one built-in voice" in report and "Tracks: Ann, Bob (built-in voice)" in report


def test_tags_survive_tidying_numbers_and_pronunciations():
    engine = Buzzer(COSYVOICE3)
    text = "*Wait* 1 minute [quick_breath], it is <strong>strong</strong> and [L][AO1][NG]."
    pronunciations = "minute = [M][IH1][N][AH0][T]\nstrong = firm\nL = ell"
    result = mosstts.render(
        engine, Request(text, voices=(VOICE,), language="en"), numbers="spell", pronunciations=pronunciations
    )
    expected = "Wait one [M][IH1][N][AH0][T] [quick_breath], it is <strong>firm</strong> and [L][AO1][NG]."
    assert texts(engine) == [expected] and "has no tag" not in result.report


@pytest.mark.parametrize("unit", ["去[g][ōng][y][uán]", "<strong>one, two, three, four</strong> five six seven "])
def test_a_long_text_is_never_cut_inside_a_spelled_word_or_a_tagged_phrase(unit):
    engine = Buzzer(COSYVOICE3)
    mosstts.render(engine, Request(unit * 90, voices=(VOICE,)))
    assert len(engine.requests) > 2 and "".join(texts(engine)).replace(" ", "") == unit.replace(" ", "") * 90
    assert all(text.count("[g]") == text.count("[g][ōng][y][uán]") for text in texts(engine))
    assert all(text.count("<strong>") == text.count("</strong>") for text in texts(engine))


def test_tags_are_measured_by_their_sound():
    frames = COSYVOICE3.expected_frames
    assert frames("<strong>very</strong>") == frames("very") and frames("[mn]") == frames("[vocalized-noise]")
    assert frames("[q][ù]") == pytest.approx(frames("去"), rel=0.2)


def test_a_script_and_a_dialogue_keep_tags_and_take_none_for_a_speaker():
    engine = Buzzer(COSYVOICE3)
    script = "[B] Well [softly] then. [laughter]\n\n[M][AY0] turn.\n\n[noise]\n\n[Ann] [sigh]"
    result = mosstts.render_script(engine, Request(script), dict.fromkeys(["Ann", "B", "Narrator"], VOICE))
    assert texts(engine) == ["Well then. [laughter]", "[M][AY0] turn.", "[sigh]"]
    assert list(result.tracks) == ["B", "Narrator", "Ann"]
    engine = Buzzer(COSYVOICE3)
    result = mosstts.render(engine, Request("[S1] Ha ha. [S2] [S][OW1]?", task="dialogue", voices=(VOICE, VOICE)))
    assert texts(engine) == ["Ha ha.", "[S][OW1]?"] and "has no tag" not in result.report


def test_a_dub_keeps_tags_among_words_and_leaves_captions_out():
    subtitles = srt((1, 4, "<i>It is</i> <strong>so</strong>. [laughter]"), (4, 6, "[door] Go."), (7, 8, "[noise]"))
    for model, first in [(COSYVOICE3, "It is <strong>so</strong>. [laughter]"), (catalog.NANO, "It is so.")]:
        engine = Buzzer(model)
        mosstts.render_dub(engine, Request(subtitles, voices=(VOICE,)))
        assert texts(engine) == [first, "Go."]


def test_the_listener_expects_no_words_for_tags_and_any_word_for_a_spelled_one():
    text = "[breath] Wait a [M][IH1][N][AH0][T], this is <strong>very</strong> important."
    assert not compare(text, "Wait a minute, this is very important.", "en").mistakes
    assert compare(text, "Wait a, this is very important.", "en").mistakes
    assert not compare("你们明天[q][ù]公园。", "你们明天去公园。", "zh").mistakes


@pytest.mark.parametrize("command", ["say", "script", "dub", "book"])
def test_the_commands_pass_their_flags_on(command, tmp_path, monkeypatch, capsys):
    engines = {model.name: Buzzer(model) for model in (CHATTERBOX, COSYVOICE3)}
    monkeypatch.setattr(opening, "load", lambda name, **settings: engines[name])
    mosstts.VoiceLibrary.default().save(buzzing_voice(6, TRANSCRIPT if command == "script" else ""), "Narrator")
    file = tmp_path / ("text.srt" if command == "dub" else "text.txt")
    file.write_text(srt((1, 3, "Hello there.")) if command == "dub" else "Hello there.")
    source = "Hello there." if command == "say" else str(file)
    base = [command, source, "-o", str(tmp_path / ("book" if command == "book" else "out.wav"))]
    voice = [] if command == "script" else ["--voice", "Narrator", "--transcript", TRANSCRIPT]

    assert cli.main([*base, "--model", "chatterbox", "--exaggeration", "0.9", "--guidance", "0"]) == 0
    assert cli.main([*base, "--model", "cosyvoice3", *voice]) == 0
    assert cli.main([*base, "--model", "cosyvoice3", *voice, "--instruction", "Softly."]) == 0
    assert {(each.exaggeration, each.guidance) for each in engines["chatterbox"].requests} == {(0.9, 0)}
    asked = {(each.task, each.voices[0].transcript, each.instruction) for each in engines["cosyvoice3"].requests}
    assert asked == {("speech", TRANSCRIPT, ""), ("speech", "", "Softly.")}
    assert cli.main([*base, "--model", "chatterbox", "--guidance", "4"]) == 2
    assert "--guidance is 4.0. Set it between 0 and 2" in capsys.readouterr().err


def test_the_server_gives_chatterbox_its_built_in_voice_and_its_settings():
    engine = Buzzer(CHATTERBOX)
    with served(engine) as url:
        settings = {"exaggeration": 0.8, "guidance": 0}
        client_of(url).audio.speech.create(model="", voice="nova", input=SENTENCES["German"], extra_body=settings)
        remote = mosstts.connect(url, "chatterbox")
        mosstts.render(remote, Request(SENTENCES["French"], guidance=0.3))
        with pytest.raises(InputError, match="on mosstts serve cannot convert a voice"):
            mosstts.convert_voice(remote, VOICE.audio)
    asked = [(each.language, each.exaggeration, each.guidance, any(each.voices)) for each in engine.requests[1:]]
    assert asked == [("German", 0.8, 0, False), ("French", 0.5, 0.3, False)]


def test_the_server_gives_cosyvoice3_only_the_librarys_voices():
    engine = Buzzer(COSYVOICE3)
    mosstts.VoiceLibrary.default().save(VOICE, "Ann")
    with served(engine) as url:
        speech = client_of(url).audio.speech
        with pytest.raises(openai.BadRequestError, match=r"has none of its own\. Use one of: Ann\."):
            speech.create(model="", voice="alloy", input="Hello.")
        speech.create(model="", voice="Ann", input="Hello.")
    warm_up, request = engine.requests
    assert warm_up.voices[0] and request.voices[0].transcript == TRANSCRIPT


def test_the_manual_lists_every_tag_for_a_sound():
    manual = (ROOT / "reference" / "chatterbox-and-cosyvoice.md").read_text("utf-8")
    tags = (*model_tags.TURBO_TAGS, *model_tags.MULTILINGUAL_TAGS, *model_tags.COSYVOICE_SOUNDS)
    assert [tag for tag in tags if tag not in manual] == []
