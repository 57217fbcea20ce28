"""How many planted faults the listener catches, and how many good takes it rejects: `listener.py held_out FOLDER`.

Piper's voices speak each line of a file in `listener_texts/` with its fault. In a line, `{right|wrong}` is the fault,
and `<written|spoken>` is how Piper has to read a number. Each take is judged twice: as a faulty take of the right
text, and as a good take of the wrong one. Tune the rules on `tuning.txt` alone.
FOLDER keeps the voices and the transcripts, so a second run only judges. It needs `piper-tts`.
"""

import functools
import json
import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from huggingface_hub import hf_hub_download

import mosstts
from mosstts.listening.matching import compare

PIPER = "rhasspy/piper-voices"
LJSPEECH = "en/en_US/ljspeech/medium/en_US-ljspeech-medium"
JOHN = "en/en_US/john/medium/en_US-john-medium"
CORI = "en/en_GB/cori/high/en_GB-cori-high"
VOICES = (LJSPEECH, JOHN, CORI, LJSPEECH, JOHN)  # they take the lines in turn. Cori is several times slower to run
SENTENCE_PAUSE_SECONDS = 0.3
FAULT = re.compile(r"\{([^|]*)\|([^}]*)\}")
READING = re.compile(r"<([^|]*)\|([^>]*)>")


class Case(NamedTuple):
    kind: str  # of the fault, or "good"
    written: str
    spoken: str
    voice: str
    said: str  # the text that the take is a good take of


def cases(name: str) -> Iterator[Case]:
    lines = (Path(__file__).parent / "listener_texts" / f"{name}.txt").read_text("utf-8").splitlines()
    for index, line in enumerate(lines):
        kind, text = line.split(": ", 1)
        voice = VOICES[index % len(VOICES)]
        right, wrong = FAULT.sub(r"\1", text), FAULT.sub(r"\2", text)
        said, spoken = READING.sub(r"\1", wrong), READING.sub(r"\2", wrong)
        yield Case("good", said, spoken, voice, said)
        if kind != "good":
            yield Case(kind, READING.sub(r"\1", right), spoken, voice, said)


@functools.cache
def piper_voice(name: str, folder: Path) -> Any:
    from onnxruntime import InferenceSession, SessionOptions
    from piper import PiperConfig, PiperVoice

    weights, config = (hf_hub_download(PIPER, name + suffix, local_dir=folder) for suffix in (".onnx", ".onnx.json"))
    options = SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    return PiperVoice(InferenceSession(weights, options), PiperConfig.from_dict(json.loads(Path(config).read_bytes())))


def speak(case: Case, folder: Path) -> mosstts.Audio:
    voice = piper_voice(case.voice, folder)
    rate = voice.config.sample_rate
    pause = np.zeros(round(SENTENCE_PAUSE_SECONDS * rate), np.float32)
    pieces = []
    for sentence in voice.synthesize(case.spoken):
        pieces += [sentence.audio_float_array, pause]
    return mosstts.Audio(torch.from_numpy(np.concatenate(pieces))[None], rate)


def transcribed(name: str, folder: Path) -> Iterator[tuple[Case, str]]:
    """Each case with what Whisper base hears in it."""
    path = folder / "transcripts.json"
    transcripts = json.loads(path.read_text()) if path.exists() else {}
    listener = mosstts.load_listener("base")
    for case in cases(name):
        key = f"{case.voice} {case.spoken}"
        if key not in transcripts:
            transcripts[key] = listener.hear(speak(case, folder), "English").text
            path.write_text(json.dumps(transcripts, indent=0))
        yield case, transcripts[key]


def mistakes(text: str, heard: str) -> set[str]:
    return set(map(str, compare(text, heard, "en").mistakes))


def main(name: str, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    takes: Counter[str] = Counter()
    rejected: Counter[str] = Counter()
    for case, heard in transcribed(name, folder):
        # A fault is not caught by a false alarm elsewhere in its take.
        false_alarms = set() if case.kind == "good" else mistakes(case.said, heard)
        is_rejected = bool(mistakes(case.written, heard) - false_alarms)
        for group in [case.kind] if case.kind == "good" else [case.kind, "all faults"]:
            takes[group] += 1
            rejected[group] += is_rejected
        if is_rejected == (case.kind == "good"):
            print(f"Misjudged ({case.kind}): {case.written}\n    Heard: {heard}", file=sys.stderr)
    print("| Takes | Count | Rejected |\n|---|---|---|")
    for group, count in takes.items():
        print(f"| {group} | {count} | {rejected[group]} ({rejected[group] / count:.1%}) |")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
