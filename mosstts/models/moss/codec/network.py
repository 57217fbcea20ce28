"""The encoder and the decoder. Both stream chunks over windowed caches, so memory does not grow with length."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn

from ....core.types import OnProgress, Progress, Stage
from ....layers.attention import WindowView
from ....layers.cache import WindowCache
from ....layers.module_list import ModuleList
from ....layers.transformer import Transformer
from ....layers.weights import Weights
from .quantizer import Quantizer
from .spec import LATER_STYLE, CodecSpec, PatchSpec, StageSpec

CHUNK_FRAMES = 128
CHUNK_STEPS = 512  # the outer stages have many steps to a frame, and attention grows with the square

# Takes the next chunk of a stream, [1, steps, width], and a callback for each layer.
Stream = Callable[[Tensor, Callable[[], None]], Tensor]


class Patch(nn.Module):
    """Trades time for width. Going down, channel d of the j-th of `size` steps lands at d * size + j."""

    def __init__(self, spec: PatchSpec, down: bool) -> None:
        super().__init__()
        self.size = spec.size
        self.down = down

    def stream(self) -> Stream:
        return lambda x, _: self(x)

    def forward(self, x: Tensor) -> Tensor:
        if self.down:
            return x.unflatten(1, (-1, self.size)).transpose(2, 3).flatten(2)
        return x.unflatten(2, (-1, self.size)).transpose(2, 3).flatten(1, 2)


class TransformerStage(nn.Module):
    def __init__(self, weights: Weights, spec: StageSpec) -> None:
        super().__init__()
        width = spec.transformer.width
        self.input = _projection(weights, "input_proj", spec.inputs, width)
        style = LATER_STYLE if "transformer.layers.0.ffn.0.weight" in weights else spec.transformer.style
        self.transformer = Transformer(weights, replace(spec.transformer, style=style))
        self.output = _projection(weights, "output_proj", width, spec.outputs)
        self.window = spec.window

    def stream(self) -> Stream:
        return partial(self, WindowCache(self.window))

    def forward(self, cache: WindowCache, x: Tensor, on_layer: Callable[[], None]) -> Tensor:
        pieces = self.input(x).split(CHUNK_STEPS, 1)
        return self.output(
            torch.cat([self.transformer(piece, WindowView(cache, piece), on_layer) for piece in pieces], 1)
        )


class Half(nn.Module):
    """The stages of one direction, with the quantiser."""

    def __init__(self, weights: Weights, spec: CodecSpec, name: str, stages: Sequence[PatchSpec | StageSpec]) -> None:
        super().__init__()
        self.quantizer = Quantizer(weights / "quantizer", spec)
        self.stages = ModuleList[Patch | TransformerStage](
            Patch(stage, name == "encoder")
            if isinstance(stage, PatchSpec)
            else TransformerStage(weights / name / n, stage)
            for n, stage in enumerate(stages)
        )
        self.spec = spec
        self.placement = weights.placement

    def _run(self, chunks: Iterator[Tensor], frames: int, stage: Stage, on_progress: OnProgress) -> Iterator[Tensor]:
        streams = [module.stream() for module in self.stages]
        for number, chunk in enumerate(chunks):
            x = chunk[None].to(self.placement.device, self.placement.dtype)
            for stream in streams:
                x = stream(x, partial(on_progress, Progress(stage, number * CHUNK_FRAMES, frames)))
            yield x[0]
        on_progress(Progress(stage, frames, frames))


class Encoder(Half):
    def __init__(self, weights: Weights, spec: CodecSpec) -> None:
        super().__init__(weights, spec, "encoder", spec.encoder)

    def latents(self, samples: Tensor, on_progress: OnProgress) -> Tensor:
        """[channels, samples] to [frames, width]. A partial last frame is dropped."""
        frames = samples.shape[1] // self.spec.hop
        chunks = samples[:, : frames * self.spec.hop].split(CHUNK_FRAMES * self.spec.hop, 1)
        interleaved = (chunk.T.reshape(-1, 1) for chunk in chunks)
        return torch.cat(list(self._run(interleaved, frames, "encoding", on_progress)))

    def encode(self, samples: Tensor, codebooks: int, on_progress: OnProgress, partial_frame: bool = False) -> Tensor:
        """With `partial_frame`, leftover samples give one more frame, which the official codec masks to zero."""
        codes = self.quantizer.encode(self.latents(samples, on_progress), codebooks)
        if partial_frame and samples.shape[1] % self.spec.hop:
            codes = torch.cat([codes, self.quantizer.masked_frame(codebooks)])
        return codes.cpu()


class Decoder(Half):
    def __init__(self, weights: Weights, spec: CodecSpec) -> None:
        super().__init__(weights, spec, "decoder", spec.decoder)

    def decode(self, codes: Tensor, on_progress: OnProgress) -> Tensor:
        """[frames, codebooks] to [channels, samples], float32 on the CPU."""
        spec = self.spec
        samples = torch.empty(spec.channels, len(codes) * spec.hop, dtype=torch.float32, device="cpu")
        latents = (self.quantizer.decode(chunk.to(self.placement.device)) for chunk in codes.split(CHUNK_FRAMES))
        pieces = samples.split(CHUNK_FRAMES * spec.hop, 1)
        for piece, interleaved in zip(pieces, self._run(latents, len(codes), "decoding", on_progress), strict=True):
            piece.copy_(interleaved.reshape(-1, spec.channels).T)
        return samples


def _projection(weights: Weights, name: str, inputs: int, outputs: int) -> nn.Module:
    if inputs == outputs and f"{name}.weight" not in weights:
        return nn.Identity()
    return weights.linear({name: outputs}, inputs)
