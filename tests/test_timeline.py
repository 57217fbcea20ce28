"""Properties of the timeline and the mixer, against sample-by-sample definitions."""

from types import SimpleNamespace

import torch
from hypothesis import given
from hypothesis import strategies as st

from mosstts import Audio
from mosstts.rendering.background import BackgroundReader
from mosstts.rendering.mixer import Mixer
from mosstts.rendering.timeline import Timeline

RATE = 40  # so that a ramp is 10 samples, and the mixer's pieces of 30 s are 1,200
RAMP = 10
DUCK_DB = 12
DUCKED = 10 ** (-DUCK_DB / 20)

OPERATIONS = st.lists(st.tuples(st.sampled_from(["add", "add_silence", "pad_to"]), st.integers(0, 200)), max_size=12)
# Each line's distance from the start of the one before it, and its length. Most overlap or nearly touch.
LINES = st.lists(st.tuples(st.integers(0, 70) | st.integers(1150, 2500), st.integers(1, 40)), max_size=6)


def noise(channels, length, seed, peak=0.1):
    return (2 * torch.rand(channels, length, generator=torch.Generator().manual_seed(seed)) - 1) * peak


def joined(pieces, channels):
    return torch.cat([torch.zeros(channels, 0), *(piece.samples for piece in pieces)], 1)


@given(OPERATIONS, st.integers(1, 2))
def test_a_timeline_is_its_pieces_in_order_whether_kept_or_written(operations, channels):
    written = []
    kept = Timeline(RATE, channels)
    streamed = Timeline(RATE, channels, written.append)
    expected = torch.zeros(channels, 0)
    for seed, (operation, length) in enumerate(operations):
        if operation == "add":
            piece = noise(channels, length, seed)
            argument = Audio(piece, RATE)
        else:
            piece = torch.zeros(channels, length if operation == "add_silence" else max(0, length - expected.shape[1]))
            argument = length / RATE
        expected = torch.cat([expected, piece], 1)
        for timeline in (kept, streamed):
            getattr(timeline, operation)(argument)
            assert timeline.seconds == expected.shape[1] / RATE
    assert torch.equal(kept.audio().samples, expected)
    assert torch.equal(joined(written, channels), expected)
    assert streamed.audio().seconds == 0


@given(LINES, st.integers(0, 3000))
def test_the_mix_is_every_line_at_its_time_over_the_ducked_background(lines, background_length):
    background = noise(1, background_length, seed=99)
    written = []
    bed = SimpleNamespace(rate=RATE, channels=1, reader=lambda *_: BackgroundReader(iter([background]), 1))
    mixer = Mixer(RATE, 1, bed if background_length else None, DUCK_DB, written.append)
    placed = []
    start = 0
    for seed, (distance, length) in enumerate(lines):
        start += distance
        placed.append((start, noise(1, length, seed)))
        mixer.place(Audio(placed[-1][1], RATE), start / RATE, ducked_until=0)
    mixer.finish(background_length / RATE)

    total = max([background_length] + [start + line.shape[1] for start, line in placed])
    times = torch.arange(total)
    gain = torch.ones(total)
    speech = torch.zeros(1, total)
    for start, line in placed:
        end = start + line.shape[1]
        distance = (times - times.clamp(start, end)).abs()
        gain = torch.minimum(gain, DUCKED + (1 - DUCKED) * distance / RAMP)
        speech[:, start:end] += line
    expected = torch.nn.functional.pad(background, (0, total - background_length)) * gain + speech
    torch.testing.assert_close(joined(written, 1), expected, atol=1e-6, rtol=0)


def test_the_mixer_writes_what_no_later_line_can_touch_in_short_pieces():
    written = []
    mixer = Mixer(RATE, 1, None, DUCK_DB, written.append)
    mixer.place(Audio(noise(1, RATE, 0), RATE), 0, ducked_until=0)
    mixer.place(Audio(noise(1, RATE, 1), RATE), 100, ducked_until=0)
    assert sum(piece.seconds for piece in written) == 99.75
    assert max(piece.seconds for piece in written) == 30


def test_loud_lines_that_overlap_do_not_clip():
    mixer = Mixer(8000, 1, None, DUCK_DB, None)
    for start in (0, 0.5):
        mixer.place(Audio(noise(1, 8000, 0, peak=0.85), 8000), start, ducked_until=0)
    mixer.finish(0)
    assert 0.5 < mixer.timeline.audio().samples.abs().max() <= 1
