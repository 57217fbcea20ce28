"""The codec's encoder and decoder.

Both are causal and attend over a bounded window, so they work as streams: a chunk goes in, its result comes out, and
memory does not grow with the length of the audio. A *frame* is one row of codes, 80 ms of audio. Between the waveform
and the codes, each stage has its own rate of *steps*.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn

from ....core.types import OnProgress, Progress
from ....kernels.placement import Placement
from ....layers.attention import WindowView
from ....layers.cache import WindowCache
from ....layers.module_list import ModuleList
from ....layers.transformer import Transformer
from ....layers.weights import Weights
from .quantizer import Quantizer
from .spec import LATER_STYLE, CodecSpec, PatchSpec, StageSpec, TransformerStageSpec

CHUNK_FRAMES = 128  # the most frames that pass through the stages at once
CHUNK_STEPS = 512  # the most steps that a transformer takes at once: attention's memory grows with their square

# Called after each transformer layer. Raising from it cancels the work.
OnLayer = Callable[[], None]
# Takes the next chunk of a stage's input, [1, steps, width], and returns the next chunk of its output.
StageStream = Callable[[Tensor, OnLayer], Tensor]


class Patch(nn.Module):
    """Trades time for width: it folds `size` steps into one on the way to the codes, and unfolds them on the way back.

    Channel d of the j-th folded step is at index d * size + j.
    """

    def __init__(self, spec: PatchSpec, folds: bool) -> None:
        super().__init__()
        self.size = spec.size
        self.folds = folds

    def stream(self) -> StageStream:
        """A patch keeps no state, because a chunk always holds whole frames."""
        return lambda x, on_layer: self(x)

    def forward(self, x: Tensor) -> Tensor:
        if self.folds:
            return x.unflatten(1, (-1, self.size)).transpose(2, 3).flatten(2)
        return x.unflatten(2, (-1, self.size)).transpose(2, 3).flatten(1, 2)


class TransformerStage(nn.Module):
    """A causal transformer with a sliding window, between two projections."""

    def __init__(self, weights: Weights, spec: TransformerStageSpec) -> None:
        super().__init__()
        transformer = spec.transformer
        # The config does not say which of the two sets of tensor names a checkpoint has.
        if "transformer.layers.0.ffn.0.weight" in weights:
            transformer = replace(transformer, style=LATER_STYLE)
        self.input = _projection(weights, "input_proj", spec.input_width, transformer.width)
        self.transformer = Transformer(weights, transformer)
        self.output = _projection(weights, "output_proj", transformer.width, spec.output_width)
        self.window_steps = spec.window_steps

    def stream(self) -> StageStream:
        return partial(self, WindowCache(self.window_steps))

    def forward(self, cache: WindowCache, x: Tensor, on_layer: OnLayer) -> Tensor:
        outputs = []
        for chunk in self.input(x).split(CHUNK_STEPS, dim=1):
            outputs.append(self.transformer(chunk, WindowView(cache, chunk), on_layer))
        return self.output(torch.cat(outputs, dim=1))


class CodecHalf(nn.Module):
    """What the encoder and the decoder share: the stages of one direction, and the quantiser."""

    def __init__(self, weights: Weights, spec: CodecSpec, name: str, stages: Sequence[StageSpec]) -> None:
        super().__init__()
        self.quantizer = Quantizer(weights / "quantizer", spec)
        modules: list[Patch | TransformerStage] = []
        for index, stage in enumerate(stages):
            if isinstance(stage, PatchSpec):
                modules.append(Patch(stage, folds=name == "encoder"))
            else:
                modules.append(TransformerStage(weights / name / index, stage))
        self.stages = ModuleList(modules)
        self.spec = spec
        self.placement = weights.placement


class Pipeline:
    """One recording's way through the stages of an encoder or a decoder. It holds their attention caches."""

    def __init__(self, half: CodecHalf) -> None:
        self._streams = [stage.stream() for stage in half.stages]
        self._placement = half.placement

    def feed(self, chunk: Tensor, on_layer: OnLayer) -> Tensor:
        """Pass the next chunk, [steps, width], through all stages."""
        x = chunk[None].to(self._placement.device, self._placement.dtype)
        for stream in self._streams:
            x = stream(x, on_layer)
        return x[0]


class Encoder(CodecHalf):
    def __init__(self, weights: Weights, spec: CodecSpec) -> None:
        super().__init__(weights, spec, "encoder", spec.encoder)

    def encode(self, samples: Tensor, codebooks: int, on_progress: OnProgress, partial_frame: bool = False) -> Tensor:
        """Encode [channels, samples] as [frames, codebooks] on the CPU.

        With `partial_frame`, samples that are left over give one more frame. The official codec masks that frame to
        zero, so its codes do not depend on the audio.
        """
        codes = self.quantizer.encode(self.latents(samples, on_progress), codebooks)
        if partial_frame and samples.shape[1] % self.spec.hop:
            codes = torch.cat([codes, self.quantizer.masked_frame(codebooks)])
        return codes.cpu()

    def latents(self, samples: Tensor, on_progress: OnProgress) -> Tensor:
        """Turn [channels, samples] into the quantiser's input, [frames, width]. A partial last frame is dropped."""
        hop = self.spec.hop
        frames = samples.shape[1] // hop
        pipeline = Pipeline(self)
        latents = []
        for index, chunk in enumerate(samples[:, : frames * hop].split(CHUNK_FRAMES * hop, dim=1)):
            on_layer = partial(on_progress, Progress("encoding", index * CHUNK_FRAMES, frames))
            interleaved = chunk.T.reshape(-1, 1)
            latents.append(pipeline.feed(interleaved, on_layer))
        on_progress(Progress("encoding", frames, frames))
        return torch.cat(latents)


class Decoder(CodecHalf):
    def __init__(self, weights: Weights, spec: CodecSpec) -> None:
        super().__init__(weights, spec, "decoder", spec.decoder)

    def stream(self) -> "DecoderStream":
        """Start decoding a new recording."""
        return DecoderStream(self)

    def decode(self, codes: Tensor, on_progress: OnProgress) -> Tensor:
        """Decode a whole recording, [frames, codebooks], as [channels, samples] in float32 on the CPU."""
        stream = self.stream()
        total = len(codes)
        samples = stream.feed(codes, lambda: on_progress(Progress("decoding", stream.frames, total)))
        on_progress(Progress("decoding", total, total))
        return samples


class DecoderStream:
    """Decodes one recording as its frames arrive. However they are cut, the samples are the same up to rounding.

    All state is here, so one decoder serves any number of streams. A stream refers to its decoder and keeps its
    caches on that device: the decoder must stay loaded until the stream is dropped.
    """

    def __init__(self, decoder: Decoder) -> None:
        self.frames = 0  # decoded so far
        self.decoder = decoder
        self._pipeline = Pipeline(decoder)
        self._is_broken = False

    def feed(self, codes: Tensor, on_layer: OnLayer = lambda: None) -> Tensor:
        """Decode the next frames, [frames, codebooks], as [channels, frames * hop] in float32 on the CPU.

        A call that raises leaves some layers ahead of the others, so the stream cannot be fed again.
        """
        if self._is_broken:
            raise RuntimeError("This stream was interrupted in the middle of a chunk. Start a new one.")
        spec = self.decoder.spec
        # The chunks are written into one tensor, because joining them would hold the audio twice.
        samples = torch.empty(spec.channels, len(codes) * spec.hop, dtype=torch.float32, device="cpu")
        self._is_broken = True
        for start in range(0, len(codes), CHUNK_FRAMES):
            end = min(start + CHUNK_FRAMES, len(codes))
            samples[:, start * spec.hop : end * spec.hop] = self._decode_chunk(codes[start:end], on_layer)
            self.frames += end - start
        self._is_broken = False
        return samples

    def _decode_chunk(self, codes: Tensor, on_layer: OnLayer) -> Tensor:
        decoder = self.decoder
        latents = decoder.quantizer.decode(codes.to(decoder.placement.device))
        interleaved = self._pipeline.feed(latents, on_layer)
        return interleaved.reshape(-1, decoder.spec.channels).T


def stream_bytes(spec: CodecSpec, placement: Placement) -> int:
    """The most that the attention caches of one `DecoderStream` hold."""
    stages = [stage for stage in spec.decoder if isinstance(stage, TransformerStageSpec)]
    numbers = sum(2 * stage.window_steps * stage.transformer.layers * stage.transformer.width for stage in stages)
    return numbers * placement.dtype.itemsize


def _projection(weights: Weights, name: str, inputs: int, outputs: int) -> nn.Module:
    """A linear layer, which some checkpoints leave out where it would not change the width."""
    if inputs == outputs and f"{name}.weight" not in weights:
        return nn.Identity()
    return weights.linear({name: outputs}, inputs)
