"""Each verdict of `mosstts verify`, its bounds and its exit status."""

import math
import sys
from dataclasses import replace

import pytest
import torch
from support.cases import assert_close, cases, job_of, load_case, recorded, request_of
from support.folders import copy, edit_config
from support.paths import DEMO
from support.speech import listen

import mosstts
from mosstts import Audio, InputError
from mosstts.cli import main
from mosstts.cli.diagnostics import comparison, verification
from mosstts.cli.diagnostics.verification import SIMPLE_SENTENCES
from mosstts.core.types import Heard, Take, ignore_progress
from mosstts.engine import catalog
from mosstts.engine.model_info import Ability

FIRST, SECOND, THIRD = SIMPLE_SENTENCES
WRONG = "Nothing like it at all."
TONE = Take(Audio(0.3 * torch.sin(torch.arange(24000) / 10)[None], 24000), "natural", 13, "")
SILENT = replace(TONE, audio=Audio(torch.zeros(1, 24000), 24000))
EMPTY = Take(Audio(torch.zeros(1, 0), 24000), "empty", 0, "")


class ScriptedEngine:
    def __init__(self, info, *takes):
        self.info = info
        self.takes = list(takes)
        self.requests = []

    def generate(self, requests, on_progress):
        self.requests += requests
        return [self.takes.pop(0) for _ in requests]

    def convert(self, pieces, voice, seed, on_progress):
        return iter(pieces)


class ScriptedListener:
    def __init__(self, *texts):
        self.texts = list(texts)

    def hear(self, audio, language, on_progress):
        return Heard(self.texts.pop(0), "en")


def model(name):
    return next(info for info in catalog.MODELS if info.name == name)


def check(engine, listener=None, python=None):
    return list(verification.findings(engine, listener, python, ignore_progress))


def verdicts(findings):
    return [finding.passed for finding in findings]


@pytest.mark.parametrize("wrong", [None, 0, 1, 2, 3])
def test_each_take_is_judged_by_its_own_words(wrong):
    heard = [FIRST.upper(), SECOND, THIRD, THIRD]
    if wrong is not None:
        heard[wrong] = WRONG
    findings = check(ScriptedEngine(model("demo"), *[TONE] * 4), ScriptedListener(*heard))
    expected = [index != wrong for index in range(4)]
    assert verdicts(findings) == expected
    assert ["which is right" in finding.text for finding in findings] == expected


@pytest.mark.parametrize(
    ("heard", "passes"), [("Hallo world, this is a test.", True), ("Hello world, this is.", False)]
)
def test_a_slip_of_the_listener_passes_and_missing_words_do_not(heard, passes):
    findings = check(ScriptedEngine(model("demo"), *[TONE] * 4), ScriptedListener(heard, SECOND, THIRD, THIRD))
    assert findings[0].passed == passes


def test_the_clone_has_the_first_take_as_its_voice_and_is_the_take_that_is_judged():
    takes = [replace(TONE, audio=Audio(TONE.audio.samples / n, 24000)) for n in (1, 2, 3, 4)]
    engine = ScriptedEngine(model("demo"), *takes)
    findings = check(engine, ScriptedListener(*SIMPLE_SENTENCES, THIRD))
    assert [request.text for request in engine.requests] == [*SIMPLE_SENTENCES, THIRD]
    assert engine.requests[-1].voices[0].audio is takes[0].audio
    assert all(finding.audio is take.audio for finding, take in zip(findings, takes, strict=True))


@pytest.mark.parametrize(("first", "heard"), [(EMPTY, []), (SILENT, [""])])
def test_a_first_take_without_sound_fails_and_is_not_cloned(first, heard):
    engine = ScriptedEngine(model("demo"), first, TONE, TONE)
    assert verdicts(check(engine, ScriptedListener(*heard, SECOND, THIRD))) == [False, True, True]


@pytest.mark.parametrize("info", catalog.MODELS, ids=lambda info: info.name)
def test_every_model_is_given_its_own_task_and_clones_only_if_it_can(info):
    engine = ScriptedEngine(info, *[TONE] * 4)
    task = info.tasks[0]
    check(engine, None if task == "sound" else ScriptedListener(*[""] * 5))
    for request in engine.requests:
        assert request.task == task
        assert request.text.startswith("[S1] ") == (task == "dialogue")
        assert bool(request.instruction) == (task == "design")
    assert any(request.voices for request in engine.requests) == info.can(Ability.CLONE)
    assert all(request.voices for request in engine.requests) == info.needs_reference


def test_a_model_that_converts_has_its_conversion_judged():
    heard = [*verification.SENTENCES, verification.SENTENCES[2], WRONG]
    findings = check(ScriptedEngine(model("cosyvoice3"), *[TONE] * 4), ScriptedListener(*heard))
    assert verdicts(findings) == [True, True, True, True, False]


@pytest.mark.parametrize(("take", "passes"), [(TONE, True), (SILENT, False), (EMPTY, False)])
def test_a_sound_passes_only_if_it_can_be_heard(take, passes):
    assert verdicts(check(ScriptedEngine(model("sound-effect"), take))) == [passes]


@pytest.mark.parametrize(("mishears", "status"), [((), 0), ((1,), 1), ((0, 3), 1)])
def test_the_command_marks_each_check_and_exits_with_1_if_any_failed(mishears, status, monkeypatch, capsys, tmp_path):
    class DemoListener:
        calls = 0

        def hear(self, audio, language, on_progress):
            words = " ".join(word.text for word in listen(audio))
            self.calls += 1
            return Heard(WRONG if self.calls - 1 in mishears else words, "en")

    monkeypatch.setattr("mosstts.listening.whisper.load_listener", lambda *_, **__: DemoListener())
    assert main(["verify", "demo", "--device", "cpu", "--keep", str(tmp_path / "kept")]) == status
    shown = capsys.readouterr()
    marks = [line.split()[0] for line in shown.out.splitlines()[-4:]]
    assert marks == ["FAILED" if index in mishears else "ok" for index in range(4)]
    assert (f"{len(mishears)} of the checks failed" in shown.err) == bool(mishears)
    assert len(list((tmp_path / "kept").glob("take-*.wav"))) == 4


# Stands in for the makers' code: it has their interface, and answers with the tensors in its folder.
MODELING = """
from types import SimpleNamespace
import torch

class Model(torch.nn.Module):
    @classmethod
    def from_pretrained(cls, folder, dtype, **options):
        assert dtype == torch.float32
        model = cls()
        model.answer = torch.load(folder / "answer.pt")
        model.lm_heads = torch.nn.ModuleList(torch.nn.Identity() for _ in range(1 + len(model.answer)))
        return model

    def generate(self, input_ids, attention_mask, max_new_tokens, audio_top_k, **sampling):
        assert (attention_mask.shape, max_new_tokens, audio_top_k) == (input_ids.shape[:2], 1, 1)
        for head, logits in zip(self.lm_heads, [torch.zeros(9), *self.answer]):
            head(torch.stack([torch.zeros_like(logits), logits])[None])

    def decode(self, codes, return_dict):
        assert codes.shape[1:] == (1, 50)
        return SimpleNamespace(audio=self.answer[None])
"""


@pytest.fixture
def with_code(tmp_path):
    """Opens Demo from folders that hold code, as a model for sound effects, which needs no listener."""
    for name in ("model", "codec"):
        folder = copy(DEMO / name, tmp_path / name)
        (folder / "modeling_x.py").write_text(MODELING)
        edit_config(folder, lambda config: config.update(auto_map={"AutoModel": "modeling_x.Model"}))

    def load(precision):
        return mosstts.load(
            tmp_path / "model", codec=tmp_path / "codec", variant="sound-effect", device="cpu", precision=precision
        )

    return load


def compare(engine, monkeypatch, change_logits, change_audio):
    """The two findings when the checkpoint's code gives our own results with these changes, and its dtype."""
    dtypes = []

    def run_checkpoint_code(engine, python, job, codes, dtype):
        assert not engine.main_module.resident
        dtypes.append(dtype)
        logits, audio = our_results(engine, job, codes)
        return {"logits": change_logits(logits), "audio": change_audio(audio)}

    monkeypatch.setattr(verification, "run_checkpoint_code", run_checkpoint_code)
    monkeypatch.setattr(verification, "SOUND_SECONDS", 0.5)
    return check(engine, python=sys.executable)[1:], dtypes[0]


@torch.inference_mode()
def our_results(engine, job, codes):
    logits = verification.first_step_logits(engine, job, ignore_progress)
    return logits, engine.load(engine.codec.decoder, ignore_progress).decode(codes, ignore_progress)


def off_by(decibels):
    """A change whose result is `decibels` above its difference from the original."""
    return lambda tensor: tensor / (1 - 10 ** (-decibels / 20))


@pytest.mark.parametrize(
    ("precision", "logits_db", "audio_db", "expected", "their_dtype"),
    [
        ("float32", 60.2, 34.8, [True, False], "float32"),
        ("float32", 59.8, 35.2, [False, True], "float32"),
        ("int8", 10.2, 34.8, [True, False], "bfloat16"),
        ("int8", 9.8, 35.2, [False, True], "bfloat16"),
    ],
)
def test_the_bounds_of_the_comparison(with_code, monkeypatch, precision, logits_db, audio_db, expected, their_dtype):
    findings, dtype = compare(with_code(precision), monkeypatch, off_by(logits_db), off_by(audio_db))
    assert (verdicts(findings), dtype) == (expected, their_dtype)
    assert f"agree to {logits_db:.0f} dB" in findings[0].text
    assert "agrees to 35 dB" in findings[1].text


@pytest.mark.parametrize(("precision", "passes"), [("float32", False), ("int8", True)])
def test_only_float32_is_held_to_every_codebook(with_code, monkeypatch, precision, passes):
    findings, _ = compare(with_code(precision), monkeypatch, lambda x: torch.cat([x[:1], -x[1:]]), torch.clone)
    assert verdicts(findings) == [passes, True]


@pytest.mark.parametrize("change", [lambda x: x[:, :-2], lambda x: x * math.nan, lambda x: x + math.inf])
def test_results_of_another_shape_or_that_are_not_finite_fail(with_code, monkeypatch, change):
    findings, _ = compare(with_code("float32"), monkeypatch, change, change)
    assert verdicts(findings) == [False, False]


def test_the_checkpoints_code_runs_in_its_own_process_and_its_results_come_back(with_code, monkeypatch, tmp_path):
    def run_checkpoint_code(engine, python, job, codes, dtype):
        logits, audio = our_results(engine, job, codes)
        torch.save(torch.nn.functional.pad(logits, (0, 1), value=99), tmp_path / "model" / "answer.pt")
        torch.save(off_by(20)(audio), tmp_path / "codec" / "answer.pt")
        answer = comparison.run_checkpoint_code(engine, python, job, codes, dtype)
        assert answer["peak"] > 50 << 20  # importing torch takes more than that
        return answer

    monkeypatch.setattr(verification, "run_checkpoint_code", run_checkpoint_code)
    findings = check(with_code("float32"), python=sys.executable)
    assert verdicts(findings) == [True, True, False]
    assert "agrees to 20 dB" in findings[2].text


@pytest.mark.parametrize("case", cases("MossTTS", "delay")[:1] + cases("MossTTS", "local15")[:1])
@torch.inference_mode()
def test_the_logits_that_are_compared_are_those_of_the_official_code(case):
    engine = load_case(case)
    logits = verification.first_step_logits(engine, job_of(engine, request_of(case)), ignore_progress)
    assert_close(logits, recorded(case)["first_logits"], 5e-4)


def test_a_python_that_is_missing_or_fails_without_a_word_is_named(tmp_path):
    script = tmp_path / "quiet.py"
    script.write_text("raise SystemExit(3)")
    with pytest.raises(InputError, match="cannot be started"):
        comparison.run_watched([str(tmp_path / "no-python"), str(script)])
    with pytest.raises(InputError, match=r"quiet\.py failed \(status 3\)"):
        comparison.run_watched([sys.executable, str(script)])
