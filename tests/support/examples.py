"""The example workflows, and what they need to run with Demo."""

import json
import shutil

import pytest

from mosstts import VoiceLibrary
from mosstts.audio.signal import conform
from mosstts.engine import catalog

from . import s3_checkpoints
from .adapters import trained, write_adapter
from .cases import demo_voice
from .documents import srt, write_video
from .paths import DEMO, ROOT, whisper_folder

EXAMPLES = sorted((ROOT / "example_workflows").glob("*.json"))
SUBTITLES = srt((1, 2, "Hello world."), (3, 4.5, "Thank you."))
TINY_TOKENS = 25  # random weights never end a take
every_example = pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)


def read(path):
    return json.loads(path.read_text("utf-8"))


def supply_files(host):
    """Those that a user would upload or have saved."""
    inputs = host.base / "input"
    shutil.copyfile(DEMO / "voices" / "male.wav", inputs / "my_voice.wav")
    shutil.copyfile(DEMO / "voices" / "female.wav", inputs / "her_voice.wav")
    (inputs / "chapter.txt").write_text("Hello world, this is a test.\n\nGood morning, how are you today?", "utf-16")
    (inputs / "story.txt").write_text("Hello world, this is a test. “Good morning, how are you today?”", "utf-8")
    (inputs / "film.srt").write_text(SUBTITLES)
    if not (inputs / "film.mp4").exists():
        write_video(inputs / "film.mp4", 6)
        write_video(inputs / "talk.mp4", 6, conform(demo_voice("female").audio, 44100, 1).samples[0].numpy())
    VoiceLibrary(host.base / "user" / "moss-tts" / "voices").save(demo_voice("female"), "Narrator")
    write_adapter(host.base / "models" / "loras" / "slight", trained(DEMO / "model")[0], lora_alpha=0.1)
    for name in s3_checkpoints.NAMES:
        if not (folder := host.base / "models" / "moss-tts" / f"tiny-{name}").exists():
            s3_checkpoints.tiny(name, folder)


def for_demo(graph, server):
    """The inputs to change, by node: Demo as the model, and the files that a user would choose.

    Demo cannot stand in for Chatterbox or CosyVoice3, so those get a tiny checkpoint of their own.
    """
    changes = {}
    is_transcribed = any(node["class_type"] == "MossTTSTranscribe" for node in graph.values())
    recordings = ["my_voice.wav", "her_voice.wav"]
    for key in sorted(graph, key=int, reverse=True):
        if graph[key]["class_type"] == "LoadAudio":
            changes[key] = {"audio": recordings.pop(0)}
        if graph[key]["class_type"] == "LoadVideo":
            changes[key] = {"file": "talk.mp4" if is_transcribed else "film.mp4"}
        if graph[key]["class_type"] == "MossTTSBook":
            changes[key] = {"file": "story.txt"}
        if graph[key]["class_type"] == "MossTTSLoadLoRA":
            changes[key] = {"lora": "slight"}
        if graph[key]["class_type"] == "MossTTSCorrectText":
            changes[key] = {"text": SUBTITLES}
    for key, node in graph.items():
        if "model_variant" in node["inputs"]:
            name = catalog.find(node["inputs"]["model_variant"]).name
            changes[key] = {"model_variant": catalog.DEMO.label}
            if name in s3_checkpoints.NAMES:
                changes[key] = {"local_model_path": f"tiny-{name}"}
        if node["class_type"] == "MossTTSGenerate" and is_on_tiny_model(graph):
            changes[key] = {"mode": "single take", "max_new_tokens": TINY_TOKENS}
        if node["class_type"] == "MossTTSRemote":
            changes[key]["url"] = server.url
        if node["class_type"] == "MossTTSListener":
            changes[key] = {"local_model_path": str(whisper_folder())}
    return changes


def is_on_tiny_model(graph):
    variants = [node["inputs"].get("model_variant") for node in graph.values()]
    return any(catalog.find(variant).name in s3_checkpoints.NAMES for variant in variants if variant)


def template(title):
    return read(ROOT / "example_workflows" / f"MOSS-TTS {title}.json")
