"""Our kernels for the draw from one large codebook, against PyTorch's operators."""

import math
from functools import partial

import pytest
import torch
from support import cuda_on_cpu

from mosstts.decode.sampling import Sampler
from mosstts.kernels import wide_sampling
from mosstts.kernels.cpu import instruction_sets, library
from mosstts.kernels.cpu.sampling import draw_wide
from mosstts.kernels.cuda import operators
from mosstts.kernels.sampling import Settings
from mosstts.kernels.wide_sampling import MAX_CHOICES, Cut, Rules

RULES = {
    "penalty last": Rules(penalty_last=True),
    "min-p": Rules(min_p=0.05),
    "side by side": Rules(Cut.SIDE_BY_SIDE),
    "no cut": Rules(Cut.NONE),
}
ROWS = [
    (0.8, 0.95, 1000, 1.2),
    (1.0, 1.0, 10**6, 1.0),
    (1.7, 0.8, 25, 3.0),
    (0.0, 0.5, 1, 2.0),
    (0.5, 0.0, 3, 0.7),
    (3.0, 1.0, 4, 1.0),
]
KERNELS = {option.name: option for option in instruction_sets.supported()}


def draw_on(device, logits, uniforms, repeated, settings, rules):
    tensors = (tensor.to(device) for tensor in (logits, uniforms, repeated))
    out = torch.empty(len(logits), dtype=torch.long, device=device)
    return operators.launch_sample_wide(*tensors, [setting.to(device) for setting in settings], rules, out).cpu()


@pytest.fixture(params=[*KERNELS, "CUDA"])
def kernel(request, monkeypatch):
    if request.param in KERNELS:
        return partial(draw_wide, library.load(KERNELS[request.param]))
    if torch.cuda.is_available():
        return partial(draw_on, "cuda")
    cuda_on_cpu.install(monkeypatch)
    return partial(draw_on, "cpu")


def joined(rows):
    return Settings(*map(torch.cat, zip(*(Settings.of(*row) for row in rows), strict=True)))


@pytest.mark.parametrize("rules", RULES.values(), ids=RULES)
@pytest.mark.parametrize("choices", [1, 37, 6563, MAX_CHOICES])
def test_a_draw_equals_pytorchs(kernel, rules, choices):
    generator = torch.Generator().manual_seed(choices)
    settings = joined(ROWS * 3)
    logits = torch.randn(3 * len(ROWS), choices, generator=generator) * 3
    logits[6:12] = logits[6:12].round()  # with ties
    logits[12:] -= 20
    logits[12:, 1::2] = -math.inf
    repeated = torch.rand(logits.shape, generator=generator) < 0.5
    uniforms = torch.rand(len(logits), 2, generator=generator)[:, 1]
    uniforms[3 :: len(ROWS)] = 0
    arguments = (logits, uniforms, repeated, settings, rules)
    assert kernel(*arguments).tolist() == wide_sampling.draw(*arguments).tolist()


@pytest.mark.parametrize(
    ("rules", "row", "last"),
    [
        (Rules(), (1.0, 1.0, 2, 1.0), 7),
        (Rules(), (1.0, 0.5, 8, 1.0), 4),
        (Rules(Cut.SIDE_BY_SIDE), (1.0, 1.0, 2, 1.0), 1),
        (Rules(Cut.SIDE_BY_SIDE), (1.0, 0.5, 8, 1.0), 3),
        (Rules(Cut.SIDE_BY_SIDE), (1.0, 0.5, 3, 1.0), 2),
        (Rules(Cut.NONE), (1.0, 0.5, 2, 1.0), 7),
    ],
)
def test_each_cut_of_eight_equal_choices_ends_where_its_rule_says(kernel, rules, row, last):
    arguments = (
        torch.zeros(1, 8),
        torch.tensor([1 - 2**-24]),
        torch.zeros(1, 8, dtype=torch.bool),
        joined([row]),
        rules,
    )
    assert kernel(*arguments).item() == wide_sampling.draw(*arguments).item() == last


def test_a_penalty_that_comes_last_brings_nothing_back_unless_the_draw_is_greedy(kernel):
    logits = torch.tensor([[2.0, 1.9]] * 2)
    arguments = (
        logits,
        torch.zeros(2),
        logits == 2,
        joined([(1.0, 1.0, 1, 2.0), (0.0, 1.0, 1, 2.0)]),
        RULES["penalty last"],
    )
    assert kernel(*arguments).tolist() == wide_sampling.draw(*arguments).tolist() == [0, 1]


@pytest.mark.parametrize("rules", RULES.values(), ids=RULES)
def test_logits_that_are_not_finite_and_an_idle_rows_settings_still_give_a_choice(kernel, rules):
    logits = torch.randn(7, 100, generator=torch.Generator().manual_seed(0))
    for row, bad in enumerate([math.nan, math.inf, -math.inf]):
        logits[row] = bad
        logits[3 + row, 5] = bad
    settings = joined([ROWS[2]] * 7)
    for setting in settings:
        setting[6] = 0
    for draw in (kernel, wide_sampling.draw):
        drawn = draw(logits, torch.full((7,), 0.99), logits > 0, settings, rules)
        assert ((drawn >= 0) & (drawn < 100)).all()


def test_more_choices_than_the_kernels_take_are_drawn_by_pytorch():
    logits = torch.arange(MAX_CHOICES + 1.0)[None]
    settings = joined(ROWS[:1])
    with pytest.raises(ValueError, match="choices"):
        operators.sample_wide(logits, torch.zeros(1), logits < 0, settings, Rules())
    for fused in (False, True):
        assert Sampler(settings, fused).draw_by(Rules(), logits, torch.zeros(1), logits < 0).item() == MAX_CHOICES
