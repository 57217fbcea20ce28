"""GPTQ, and the checkpoint that `quantize` writes with it."""

import json
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import load_file
from support.paths import DEMO, ROOT

import mosstts
from mosstts import GenerationError, InputError
from mosstts.core.types import ignore_progress
from mosstts.kernels.quantized import GROUP, Int4, nearest_levels
from mosstts.layers.attention import SpanView
from mosstts.layers.cache import KVCache
from mosstts.layers.transformer import Transformer
from mosstts.layers.weights import Weights
from mosstts.tuning import checkpoint, gptq, staging, takes

CPU = torch.device("cpu")


def normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def correlated_inputs(count, width, seed):
    """Inputs that lie near a subspace, and whose channels differ in energy as a model's do."""
    mixing = normal(width, width, seed=1) * torch.logspace(0, -2, width)[:, None]
    return normal(count, width, seed=seed) @ mixing * normal(width, seed=2).exp()


def output_error(matrix, weight, inputs):
    expected = inputs @ weight.T
    return float((inputs @ matrix.dense(torch.float32).T - expected).norm() / expected.norm())


def fitted(weight, inputs):
    return gptq.quantize(weight, inputs.T @ inputs, lambda: None)


def rounded_on_grid_of(matrix, weight):
    """Plain rounding with the scales and middles that GPTQ chose."""
    groups = weight.unflatten(1, (-1, GROUP))
    levels = nearest_levels(groups, matrix.scales.float()[..., None], matrix.middles.float()[..., None])
    return Int4.of_levels(levels.flatten(1), matrix.scales, matrix.middles)


def brain_surgeon_levels(weight, hessian, matrix, order):
    """Optimal Brain Quantisation in float64, which GPTQ rearranges: one explicit inverse, updated after each column."""
    weight = weight.double()
    damping = 0.01 * hessian.diagonal().mean() * torch.eye(len(hessian))
    inverse = torch.linalg.inv((hessian + damping).double())
    levels = torch.zeros_like(weight)
    for column in order:
        scale = matrix.scales[:, column // GROUP].double()
        middle = matrix.middles[:, column // GROUP].double()
        levels[:, column] = ((weight[:, column] - middle) / scale + 8).round().clamp(0, 15)
        error = weight[:, column] - ((levels[:, column] - 8) * scale + middle)
        share = inverse[column] / inverse[column, column]
        weight = weight - torch.outer(error, share)
        inverse = inverse - torch.outer(inverse[:, column], share)
    return levels


def test_gptq_has_under_half_the_error_of_rounding_on_unseen_correlated_inputs():
    weight = normal(48, 320)
    matrix = fitted(weight, correlated_inputs(2000, 320, seed=3))
    unseen = correlated_inputs(2000, 320, seed=4)
    for rounded in (Int4.rounded(weight), rounded_on_grid_of(matrix, weight)):
        assert output_error(matrix, weight, unseen) < 0.5 * output_error(rounded, weight, unseen)


def test_gptq_gives_the_textbook_levels_in_activation_order():
    weight = normal(48, 320)  # two and a half blocks
    inputs = correlated_inputs(2000, 320, seed=3)
    hessian = inputs.T @ inputs
    matrix = fitted(weight, inputs)

    def share_of_equal_rows(order):
        # A tie that float32 rounds the other way changes the rest of its row, so a few rows may differ.
        return float((brain_surgeon_levels(weight, hessian, matrix, order) == matrix.levels()).all(1).float().mean())

    assert share_of_equal_rows(hessian.diagonal().argsort(descending=True).tolist()) > 0.9
    assert share_of_equal_rows(range(320)) == 0


def test_a_groups_range_is_narrowed_for_the_inputs_that_matter():
    weight = normal(64, GROUP).clamp(-2, 2)
    weight[:, :2] = torch.tensor([4, -4])
    full_range = Int4.rounded(weight).scales.float()

    def mean_share_of_range(energy_of_the_outliers):
        hessian = torch.eye(GROUP)
        hessian[:2] *= energy_of_the_outliers
        return float((gptq.quantize(weight, hessian, lambda: None).scales / full_range).mean())

    assert mean_share_of_range(1e-6) < 0.9
    assert mean_share_of_range(1e4) > 0.99


def test_more_damping_rescues_a_hessian_that_is_not_positive_and_nothing_rescues_nan():
    weight = normal(8, GROUP)
    hessian = torch.eye(GROUP)
    hessian[0, 1] = hessian[1, 0] = 1.05
    assert output_error(gptq.quantize(weight, hessian, lambda: None), weight, torch.eye(GROUP)) < 0.15
    with pytest.raises(GenerationError, match="not finite"):
        gptq.quantize(weight, hessian * torch.nan, lambda: None)


@pytest.fixture(scope="module")
def calibrated(tmp_path_factory):
    """Demo's calibrated checkpoint, with the inputs of its backbone and each call of GPTQ."""
    engine = mosstts.load("demo", device="cpu", precision="float32")
    folder = tmp_path_factory.mktemp("calibrated") / "out"
    inputs = takes.backbone_inputs(engine, 4, ignore_progress)
    hessians = []
    model_in_memory = []
    quantize = gptq.quantize

    def spy(weight, hessian, on_block):
        hessians.append(hessian.clone())
        model_in_memory.append(engine.main_module.resident)
        return quantize(weight, hessian, on_block)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(checkpoint, "backbone_inputs", lambda *_: inputs)
        patch.setattr(checkpoint, "SHARD_BYTES", 100_000)
        patch.setattr(gptq, "quantize", spy)
        checkpoint.quantize(engine, folder, takes=4)
    tensors = {}
    for name, file_name in json.loads((folder / "model.safetensors.index.json").read_text())["weight_map"].items():
        tensors[name] = load_file(folder / file_name)[name]
    matrices = {}
    for name in tensors:
        if name.endswith(".pairs"):
            stem = name.removesuffix(".pairs")
            matrices[stem] = Int4(tensors[name], tensors[f"{stem}.scales"], tensors[f"{stem}.middles"])
    return SimpleNamespace(
        engine=engine,
        folder=folder,
        inputs=inputs,
        hessians=hessians,
        model_in_memory=model_in_memory,
        tensors=tensors,
        matrices=matrices,
    )


def test_every_stored_matrix_beats_rounding_on_the_inputs_of_its_layer(calibrated):
    backbone = calibrated.engine.main_module.meta_module().backbone
    # GPTQ is called three times a block, and the gate shares its inputs with the up projection.
    calls = {"self_attn.o_proj": 0, "mlp.gate_proj": 1, "mlp.up_proj": 1, "mlp.down_proj": 2}
    assert len(calibrated.matrices) == len(calls) * backbone.spec.layers
    for block in range(backbone.spec.layers):
        for layer, call in calls.items():
            name = f"{backbone.prefix}layers.{block}.{layer}.weight"
            weight = calibrated.engine.tensors.read(name).float()
            hessian = calibrated.hessians[3 * block + call]
            stored = calibrated.matrices[name]
            differences = [m.dense(torch.float32) - weight for m in (stored, rounded_on_grid_of(stored, weight))]
            stored_error, rounding_error = (float((d @ hessian * d).sum().sqrt()) for d in differences)
            assert stored_error < 0.8 * rounding_error, name


def test_the_model_leaves_memory_before_gptq_runs(calibrated):
    assert set(calibrated.model_in_memory) == {False}


def test_the_other_tensors_are_copied_unchanged_in_bounded_shards(calibrated):
    engine = calibrated.engine
    others = engine.main_module.tensor_names - calibrated.matrices.keys()
    assert len(calibrated.tensors) == len(others) + 3 * len(calibrated.matrices)
    for name in others:
        assert torch.equal(calibrated.tensors[name], engine.tensors.read(name))
    blocks = engine.main_module.meta_module().backbone.spec.layers
    assert len(list(calibrated.folder.glob("*.safetensors"))) > blocks + 1
    assert {path.suffix for path in calibrated.folder.iterdir()} == {".json", ".safetensors"}


def test_a_block_is_calibrated_on_all_takes_as_the_quantised_blocks_before_it_give_them(calibrated, monkeypatch):
    monkeypatch.setenv("MOSSTTS_KERNELS", "torch")  # our kernels run a whole block without calling the hook below
    engine = calibrated.engine
    meta = engine.main_module.meta_module().backbone

    class FirstBlockQuantised:
        dtype = torch.float32
        require = engine.tensors.require

        def __contains__(self, name):
            return name in engine.tensors

        def read(self, name):
            if ".layers.0." in name and name in calibrated.matrices:
                return calibrated.matrices[name].dense(torch.float32)
            return engine.tensors.read(name)

    backbone = Transformer(Weights(FirstBlockQuantised(), engine.placement, prefix=meta.prefix), meta.spec)
    seen = []
    backbone.blocks[1].mlp.down.register_forward_pre_hook(lambda _, arguments: seen.append(arguments[0][0]))
    for x in calibrated.inputs:
        backbone(x[None], SpanView(KVCache(backbone.cache_shape, 1, len(x), CPU), 0, len(x)))
    expected = torch.cat(seen).T @ torch.cat(seen)
    assert (calibrated.hessians[5] - expected).norm() < 1e-4 * expected.norm()


def test_a_calibrated_checkpoint_is_not_calibrated_again(calibrated, tmp_path):
    engine = mosstts.load(calibrated.folder, codec=DEMO / "codec", device="cpu")
    with pytest.raises(InputError, match="quantised already"):
        checkpoint.quantize(engine, tmp_path / "again")


def folder_with(path, *files):
    path.mkdir()
    for name in files:
        (path / name).write_text("data")
    return path


WRITER = """
import sys
from pathlib import Path
from mosstts.tuning.staging import staged

with staged(Path(sys.argv[1])) as folder:
    (folder / "model-00001.safetensors").write_text("data")
    print(folder.name, flush=True)
    sys.stdin.read()
"""


def test_the_folder_of_another_run_is_kept_while_it_lives_and_removed_once_it_is_killed(tmp_path):
    command = [sys.executable, "-c", WRITER, str(tmp_path / "another-model")]
    with subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as writer:
        shard = tmp_path / writer.stdout.readline().strip() / "model-00001.safetensors"
        staging.remove_abandoned(tmp_path / "out")
        assert shard.exists()
        writer.kill()
    assert shard.exists()
    staging.remove_abandoned(tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_quantize_removes_only_its_own_unfinished_folders_and_does_so_before_it_counts_space(
    demo, tmp_path, monkeypatch
):
    folder_with(tmp_path / "out.0123abcd.part", staging.LOCK_NAME, "model-00001.safetensors")
    folder_with(tmp_path / "out.4567abcd.part", "model-00001.safetensors")  # of a release that wrote no lock
    kept = [
        folder_with(tmp_path / "out.89abcdef.part", "quantization.json"),
        folder_with(tmp_path / "photos.0123abcd.part", "cat.jpg"),
        folder_with(tmp_path / "out.notes.part", "notes.txt"),
    ]
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
    with pytest.raises(InputError, match="Free some space"):
        checkpoint.quantize(demo, tmp_path / "out")
    assert sorted(tmp_path.iterdir()) == sorted(kept)
    assert [len(list(folder.iterdir())) for folder in kept] == [1, 1, 1]


def test_a_finished_folder_that_cannot_be_renamed_is_kept_and_named(tmp_path):
    output = tmp_path / "out"
    with pytest.raises(OSError, match=r"out\.\w{8}\.part"), staging.staged(output) as folder:
        (folder / "quantization.json").write_text("{}")
        folder_with(output, "written-meanwhile")
    assert [path.name for path in folder.iterdir()] == ["quantization.json"]


def test_the_takes_cover_the_models_tasks_and_the_second_half_clone_the_first(demo, monkeypatch):
    built = []
    build = demo.family.job

    def spy(request, encode):
        built.append((request, encode))
        return build(request, encode)

    monkeypatch.setattr(demo.family, "job", spy)
    inputs = takes.backbone_inputs(demo, 2 * len(demo.info.tasks), ignore_progress)
    requests = [request for request, _ in built]
    assert [request.task for request in requests] == 2 * list(demo.info.tasks)
    assert [bool(request.voices) for request in requests] == [False] * len(demo.info.tasks) + [True] * len(
        demo.info.tasks
    )
    assert len({request.seed for request in requests}) == len(inputs) == len(requests)
    # An input holds the generated steps too, and not only the prompt.
    prompt_lengths = [len(build(request, encode).prompt) for request, encode in built]
    assert sum(map(len, inputs)) > sum(prompt_lengths) + 5 * len(inputs)
