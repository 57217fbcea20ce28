"""Every example workflow through ComfyUI's API, with Demo or a tiny checkpoint."""

import pytest
from support import examples
from support.documents import picture_of
from support.speech import listen
from support.speech_server import SpeechServer
from support.workflows import to_api_graph

from mosstts import VoiceLibrary, read_audio

# What Demo says, and a letter for the voice of each word: f, m, or a and b where the seed decides.
EXPECTED = {
    "Demo (no download)": ("hello world this is a test one two three thank you", "a" * 11),
    "Text to Speech": ("good morning how are you today this is a voice test", "a" * 11),
    "Voice Cloning": ("hello again this is a test how are you today", "m" * 10),
    "Voice Design": ("good morning this is the voice today thank you", "f" * 9),
    "Dialogue": (
        "good morning how are you today good thank you is this a test yes this is a test",
        "a" * 6 + "b" * 7 + "a" * 5,
    ),
    "Sound Effect": ("", ""),
    "Design, Save and Reuse a Voice": ("hello again this is the voice today", "f" * 7),
    "Audiobook": ("hello world this is a test good morning how are you today", "m" * 6 + "f" * 6),
    "Saved Voice": ("hello again this is a test how are you today", "f" * 10),
    "Script": ("this is a test good morning how are you today good thank you", "f" * 10 + "m" * 3),
    "Dubbing": ("hello world thank you", "m" * 4),
    "Revoice a Video": ("hello world thank you", "m" * 4),
    "LoRA": ("good morning this is a test", "a" * 6),
    "Remote Server": ("hello again this is a test how are you today", "m" * 10),
}
# The seconds of noise that tiny random weights give: 25 tokens, with Turbo's three more or Multilingual's one fewer.
EXPECTED_SECONDS = {"Chatterbox Turbo": 1.12, "Chatterbox Multilingual": 0.96, "CosyVoice3": 1.0, "Convert Voice": None}


def test_every_node_has_an_example_and_every_example_a_picture_and_a_note(host):
    assert {path.stem for path in examples.EXAMPLES} == set(host.request("/workflow_templates")["comfyui-moss-tts"])
    used = set()
    for path in examples.EXAMPLES:
        kinds = {node["type"] for node in examples.read(path)["nodes"]}
        assert "MarkdownNote" in kinds and path.with_suffix(".jpg").is_file()
        used |= kinds
    assert used >= {name for name in host.node_info if name.startswith("MossTTS")}


@examples.every_example
def test_a_template_names_no_recording_and_its_note_has_no_code_words(path):
    """A missing recording opens as a red node, and Nodes 2.0 draws code words dark on dark."""
    for node in examples.read(path)["nodes"]:
        if node["type"] in ("LoadAudio", "LoadVideo"):
            assert node["widgets_values"] == []
        if node["type"] == "MarkdownNote":
            assert "`" not in node["widgets_values"][0] + node["properties"]["moss_chinese"]["text"]


@examples.every_example
def test_example(host, demo, path):
    examples.supply_files(host)
    graph = to_api_graph(examples.read(path), host.node_info)
    with SpeechServer("sglang-omni", demo) as server:
        for key, values in examples.for_demo(graph, server).items():
            graph[key]["inputs"] |= values
        for node in graph.values():  # so that no output comes from ComfyUI's cache
            node["inputs"] |= {"seed": 1} if "seed" in node["inputs"] else {}
        result = host.queue(graph, None, 120)
    assert (result.status, result.message) == ("success", "")
    # Demo's clips are shorter than a real model needs, and it names the examples' other words.
    title = path.stem.removeprefix("MOSS-TTS ")
    excused = ["s of speech", "skips", "another voice", *(["was cut off"] if title in EXPECTED_SECONDS else [])]
    assert [warning for warning in result.warnings if not any(part in warning for part in excused)] == []

    if title == "Save a Voice":
        assert "My voice" in VoiceLibrary(host.base / "user" / "moss-tts" / "voices").names()
        return
    saved = next(file for shown in result.shown for file in (*shown.get("audio", ()), *shown.get("images", ())))
    file = host.base / saved["type"] / saved["subfolder"] / saved["filename"]
    audio = read_audio(file)
    if title in EXPECTED_SECONDS:
        source = next((node["inputs"]["audio"] for node in graph.values() if node["class_type"] == "LoadAudio"), "")
        seconds = EXPECTED_SECONDS[title] or read_audio(host.base / "input" / source).seconds
        assert audio.rate == 24000 and audio.seconds == pytest.approx(seconds, abs=0.06) and audio.samples.any()
        return
    text, voices = EXPECTED[title]
    words = listen(audio)
    assert " ".join(word.text for word in words) == text
    assert "".join("ab"[word.voice != words[0].voice] if "a" in voices else word.voice[0] for word in words) == voices
    if "Sound" in path.stem:
        assert audio.seconds == 5 and audio.samples.std() > 0.005
    if file.suffix == ".mp4":
        assert [words[0].start, words[2].start, audio.seconds] == pytest.approx([1, 3, 6], abs=0.06)
        assert picture_of(file) == picture_of(host.base / "input" / "film.mp4")
