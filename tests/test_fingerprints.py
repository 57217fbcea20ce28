"""Stored takes belong to exactly the model that made them, and those of version 0.1.0 are still used."""

import os
import re
import shutil
from dataclasses import replace

import pytest
import torch
from safetensors.torch import save_file
from support.cases import demo_voice
from support.folders import copy, edit_config, edit_tensors
from support.paths import DEMO, ROOT
from support.speech import said

import mosstts
from mosstts import Request
from mosstts.checkpoints import digests
from mosstts.checkpoints.tensors import Stored, Tensors
from mosstts.core.types import Take, ignore_progress
from mosstts.rendering.takes.resume import ResumeStore
from mosstts.rendering.takes.segment_audio import SegmentAudio

# Version 0.1.0 rendered this request with Demo in float32.
RELEASED_TAKES = ROOT / "tests/data/formats/resume-v1-demo"
REQUEST = Request("Yes.\n\nNo.", voices=(demo_voice("female"),))


def render(resume, model=DEMO / "model", codec=DEMO / "codec"):
    engine = mosstts.load(model, codec=codec, variant="demo", device="cpu")
    return mosstts.render(engine, REQUEST, resume=resume)


def resumed(result):
    return int(re.search(r"(\d+) from an earlier run", result.report)[1])


def swap_two_rows(folder):
    def swap(tensors):
        matrix = max((tensor for tensor in tensors.values() if tensor.ndim == 2), key=len)
        other = next(row for row in range(2, len(matrix)) if not torch.equal(matrix[row], matrix[1]))
        matrix[[1, other]] = matrix[[other, 1]]

    edit_tensors(folder, swap)


def change_a_setting(folder):
    edit_config(folder, lambda config: config.update(a_setting=1))


@pytest.mark.parametrize("part", ["model", "codec"])
@pytest.mark.parametrize("change", [swap_two_rows, change_a_setting])
def test_a_copy_shares_the_takes_and_a_changed_one_has_its_own(tmp_path, part, change):
    folder = copy(DEMO / part, tmp_path / part)
    resume = tmp_path / "resume"
    render(resume)
    assert resumed(render(resume, **{part: folder})) == 2
    change(folder)
    assert [resumed(render(resume, **{part: folder})) for _ in range(2)] == [0, 2]


@pytest.mark.parametrize("part", ["model", "codec"])
def test_the_first_releases_takes_go_to_the_official_model_and_not_to_its_fine_tune(tmp_path, part):
    resume = shutil.copytree(RELEASED_TAKES, tmp_path / "resume")
    swap_two_rows(copy(DEMO / part, tmp_path / part))
    assert resumed(render(resume, **{part: tmp_path / part})) == 0
    for _ in range(2):
        result = render(resume)
        assert resumed(result) == 2 and said(result.audio) == ["yes", "no"]


def test_the_first_releases_takes_stay_with_the_first_model_that_uses_them(tmp_path):
    def store(model):
        return ResumeStore(tmp_path, model, 1e9, released_fingerprint="shared")

    take = SegmentAudio.from_take(Take(demo_voice("male").audio, "natural", 9, "", ()), "", 1, 9)
    ResumeStore(tmp_path, "shared", 1e9).put(REQUEST, take)
    assert store("second").get(replace(REQUEST, seed=5)) is None
    assert [store(model).get(REQUEST) is not None for model in ("first", "second", "first")] == [True, False, True]


@pytest.fixture
def bytes_hashed(monkeypatch):
    """Small and new files are remembered too. Gives the sizes of the tensors that have been hashed."""
    monkeypatch.setattr(digests, "MIN_REMEMBERED_BYTES", 0)
    monkeypatch.setattr(digests, "MIN_REMEMBERED_AGE_SECONDS", 0)
    sizes = []
    blocks = Stored.blocks
    monkeypatch.setattr(Stored, "blocks", lambda stored: sizes.append(stored.nbytes) or blocks(stored))
    return sizes


def test_weights_are_read_once_until_their_file_changes(tmp_path, bytes_hashed):
    path = tmp_path / "model.safetensors"
    weights = torch.ones(1000, 300)  # more than one block
    save_file({"matrix": weights}, path)
    os.utime(path, (1, 1))
    first = Tensors.open(path).digest(ignore_progress)
    assert Tensors.open(path).digest(ignore_progress) == first and len(bytes_hashed) == 1
    weights[-1, -1] = 2
    save_file({"matrix": weights}, path)
    os.utime(path, (1, 1))
    assert Tensors.open(path).digest(ignore_progress) != first


def test_the_format_of_the_weights_does_not_count(tmp_path):
    weights = {"matrix": torch.arange(6.0).view(2, 3).bfloat16(), "scalar": torch.tensor(1.0)}
    save_file(weights, tmp_path / "model.safetensors")
    torch.save(weights, tmp_path / "model.bin")
    assert len({Tensors.open(path).digest(ignore_progress) for path in tmp_path.glob("model.*")}) == 1
