"""The nodes for long work in a real ComfyUI server, and the server under strain."""

import random
import re
import uuid

import pytest
from support import examples
from support.cases import demo_voice
from support.comfy_host import Graph, read_wav
from support.documents import srt, write_epub
from support.nodes import demo_pipe, eventually, process
from support.paths import DEMO, MODELS, whisper_folder
from support.speech import listen, said, sentences, words_of

from mosstts import Audio, VoiceLibrary
from mosstts.engine import catalog
from mosstts.voices.library import read_voice

MALE, FEMALE = (read_wav(DEMO / "voices" / f"{name}.wav") for name in ("male", "female"))


def audio_of(value):
    return Audio(value["waveform"][0], value["sample_rate"])


def test_six_characters_each_have_their_lines_on_their_track(host):
    names = ["Ada", "Bruno", "Cleo", "Dmitri", "Esther", "Farid"]
    graph = Graph(host)
    cast = {}
    lines = list(zip(names * 2, sentences(12, seed=4), strict=True))
    for name, clip in zip(names[:4], [FEMALE, MALE] * 2, strict=True):
        cast = {"cast": graph.add("MossTTSCast", name=name, voice=graph.add("MossTTSVoice", audio=clip), **cast)}
    script = "\n".join(f"{name}: {text}" for name, text in lines)
    key, _ = graph.add("MossTTSScript", moss_pipe=demo_pipe(graph), script=script, **cast)
    mix, subtitles, tracks = graph.run([key, 0], [key, 1], [key, 3]).values

    assert said(audio_of(mix)) == words_of(" ".join(text for _, text in lines))
    assert f"Farid: {lines[-1][1]}" in subtitles
    for name, track, voice in zip(names, tracks, ["female", "male", "female", "male", None, None], strict=True):
        words = listen(audio_of(track))
        assert [word.text for word in words] == words_of(" ".join(text for who, text in lines if who == name))
        assert {word.voice for word in words} == {voice or words[0].voice}
        assert track["waveform"].shape == mix["waveform"].shape


@pytest.mark.parametrize("clip", [MALE, FEMALE], ids=["male", "female"])
def test_a_dub_of_100_cues_has_each_within_20_ms(host, clip):
    cues = [(0.5 + 1.737 * n, 2 + 1.737 * n, text) for n, text in enumerate(sentences(100, words=(1, 2)))]
    graph = Graph(host)
    result = graph.run(graph.add("MossTTSDub", moss_pipe=demo_pipe(graph), subtitles=srt(*cues), reference_audio=clip))
    audio = audio_of(result.values[0])
    words = listen(audio)
    for start, end, text in cues:
        assert [word.text for word in words if start - 0.02 <= word.start < end] == words_of(text)
        # The word matcher is deaf above 1 kHz, so it would miss the start of "six".
        nearby = audio.samples[0, round((start - 0.2) * audio.rate) : round(end * audio.rate)].abs()
        assert int((nearby > 0.01 * nearby.max()).nonzero()[0]) / audio.rate == pytest.approx(0.2, abs=0.02)


def test_a_voice_is_saved_loaded_and_loaded_again_when_it_changes(host):
    for clip, expected in [(MALE, "male"), (FEMALE, "female")]:
        graph = Graph(host)
        graph.add("MossTTSSaveVoice", name="Kim", voice=graph.add("MossTTSVoice", audio=clip))
        assert graph.run().status == "success"
        graph = Graph(host)
        link = graph.add(
            "MossTTSGenerate", moss_pipe=demo_pipe(graph), text="Yes.", voice=graph.add("MossTTSLoadVoice", name="kim")
        )
        assert listen(audio_of(graph.run(link).values[0]))[0].voice == expected
    assert (host.base / "user/moss-tts/voices/Kim (earlier 1).mossvoice").is_file()


def save_voice(host, name, file_name):
    """Saves a voice and speaks with it. The graph is the same each time, so ComfyUI may cache it."""
    graph = Graph(host)
    voice = graph.add("MossTTSVoice", audio=graph.add("LoadAudio", audio=file_name))
    saved = graph.add("MossTTSSaveVoice", name=name, voice=voice)
    key, _ = graph.add("MossTTSGenerate", moss_pipe=demo_pipe(graph), text="Yes.", voice=saved)
    result = graph.run([key, 2])
    assert result.status == "success", result.message
    return result


def test_save_voice_writes_again_what_was_deleted_or_replaced_and_nothing_else(host):
    examples.supply_files(host)
    path = host.base / "user/moss-tts/voices/Anna.mossvoice"
    save_voice(host, "Anna", "her_voice.wav")
    samples = read_voice(path).audio.samples
    assert save_voice(host, "Anna", "her_voice.wav").progress_events == 0

    for _ in range(2):
        path.unlink()
        save_voice(host, "Anna", "her_voice.wav")
        assert read_voice(path).audio.samples.equal(samples)

    save_voice(host, "Anna", "my_voice.wav")
    save_voice(host, "Anna", "her_voice.wav")
    assert read_voice(path).audio.samples.equal(samples)


def test_a_script_is_read_again_when_the_narrators_voice_changes(host):
    library = VoiceLibrary(host.base / "user/moss-tts/voices")
    for voice in ("male", "female"):
        library.save(demo_voice(voice), "Narrator")
        graph = Graph(host)
        link = graph.add("MossTTSScript", moss_pipe=demo_pipe(graph), script="Good morning.\nAl: Yes.")
        assert listen(audio_of(graph.run(link).values[0]))[0].voice == voice


def test_a_listener_writes_a_transcript_and_comfyui_manages_it(host):
    def loader(graph):
        return graph.add("MossTTSListener", local_model_path=str(whisper_folder()))

    def look():
        """The loader stays in the graph, so that only ComfyUI's unloading can take Whisper away."""
        graph = Graph(host)
        probe = graph.add("ProbeProcess", run=uuid.uuid4().hex, keep_listener=loader(graph))
        return graph.run(probe).values[0]

    # For the second clip, Whisper has to load again.
    for clip, words in [(MALE, "how are you today"), (FEMALE, "hello world")]:
        graph = Graph(host)
        key, _ = graph.add("MossTTSVoice", audio=clip, listener=loader(graph))
        assert words in graph.run([key, 1]).values[0].lower()
        loaded = look()
        assert loaded["listener_has_weights"]
        managed_bytes = sum(size for name, size in loaded["managed"].items() if "Whisper" in name)
        assert managed_bytes > 100e6  # Whisper base has 74 million weights.
        host.request("/free", {"unload_models": True})
        assert eventually(lambda: not look()["listener_has_weights"])


def test_load_text_reads_only_the_input_folder(host):
    def load(name, **inputs):
        graph = Graph(host)
        return graph.run(graph.add("MossTTSLoadText", file=name, **inputs))

    write_epub(host.base / "input" / "novel.epub", {"a": "<p>One.</p>", "b": "<p>Two.</p>"})
    assert load("novel.epub", chapters="2").values == ["Two."]
    (host.base / "input" / "page.html").write_text("<p>One.</p><p hidden>Proof</p>")
    graph = Graph(host)
    key, _ = graph.add("MossTTSLoadText", file="page.html")
    assert graph.run([key, 0], [key, 1]).values == ["One.", "hidden text: Proof"]
    (secret := host.base / "secret.txt").write_text("Not for workflows.")
    (host.base / "input" / "link.txt").symlink_to(secret)
    for name in ("../secret.txt", "..\\secret.txt", str(secret), "link.txt", "absent.txt", "secret.txt [output]"):
        assert "input folder has no" in load(name).message


def test_a_cancelled_render_resumes(host):
    text = "\n".join(sentences(60, seed=9))
    stored_counts = []
    cancelled = []

    def run(on_progress=None):
        graph = Graph(host)
        key, _ = graph.add("MossTTSGenerate", moss_pipe=demo_pipe(graph), text=text)
        return graph.run([key, 0], [key, 2], on_progress=on_progress)

    def cancel():
        stored_counts.append(len(list(host.base.glob("user/moss-tts/resume/*.segment"))))
        # The takes that only find the voice are stored too, and the report does not count them.
        if stored_counts[-1] > stored_counts[0] + 10 and not cancelled:
            cancelled.append(True)
            host.request("/interrupt", {})

    assert run(cancel).status == "interrupted"
    audio, report = run().values
    assert said(audio_of(audio)) == words_of(text)
    assert int(re.search(r"(\d+) from an earlier run", report)[1]) > 5


def test_200_mixed_requests_leave_memory_flat_and_the_next_run_right(host):
    chance = random.Random(0)
    held = []
    loaders = [
        {"model_variant": catalog.DEMO.label, "precision": precision} for precision in ("auto", "int8", "bfloat16")
    ]
    loaders.append({"local_model_path": str(MODELS / "nano-tiny"), "codec_local_path": str(MODELS / "codec-nano")})
    jobs = [
        ("MossTTSGenerate", {"text": "Yes.", "reference_audio": MALE, "max_new_tokens": 20}, {"success"}),
        ("MossTTSVoiceDesign", {"text": "No.", "instruction": "A man.", "max_new_tokens": 20}, {"success"}),
        ("MossTTSScript", {"script": "Al: Yes.\nBo: No.", "max_new_tokens": 20}, {"success"}),
        ("MossTTSGenerate", {"text": "One two three four five six.\n" * 30}, {"interrupted"}),
        ("MossTTSGenerate", {"text": " "}, {"error"}),
        ("MossTTSDub", {"subtitles": "1\nbroken\nYes."}, {"error"}),
    ]
    for number in range(200):
        node, inputs, outcomes = chance.choice(jobs)
        graph = Graph(host)
        cancels = [lambda: host.request("/interrupt", {})] if "interrupted" in outcomes else []
        pipe = graph.add("MossTTSModelLoader", **loaders[number // 5 % len(loaders)])
        link = graph.add(node, moss_pipe=pipe, seed=number, **inputs)
        result = graph.run(link, on_progress=lambda cancels=cancels: cancels and cancels.pop()())
        assert result.status in outcomes, result.message
        if number in (79, 199):
            host.request("/free", {"free_memory": True})
            assert eventually(lambda: "CodecEngine" not in process(host)["alive"])
            held.append(process(host)["resident"])
    assert held[1] - held[0] < 100e6
    graph = Graph(host)
    result = graph.run(
        graph.add("MossTTSGenerate", moss_pipe=demo_pipe(graph), text="Thank you.", reference_audio=FEMALE)
    )
    assert [(word.text, word.voice) for word in listen(audio_of(result.values[0]))] == [
        ("thank", "female"),
        ("you", "female"),
    ]
