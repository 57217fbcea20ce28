"""What both flows share: Euler steps that turn noise into the mel spectrogram of speech tokens, in a given voice."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...layers.weights import Weights
from .layers import Tick, ahead, causal, convolution, linear, stored_shape
from .timbre import MEL_BANDS, Timbre

GUIDED_STEPS = 10
ESTIMATOR_INPUTS = 4 * MEL_BANDS  # the noisy mel, and the three conditions


def cosine_times() -> Tensor:
    """The time before each guided step and after the last. The steps are short at first."""
    return 1 - torch.cos(torch.linspace(0, 1, GUIDED_STEPS + 1, dtype=torch.float32, device="cpu") * 0.5 * math.pi)


class LookAhead(nn.Module):
    """Mixes the next few tokens into each."""

    def __init__(self, weights: Weights, width: int) -> None:
        super().__init__()
        self.first = convolution(weights / "conv1", width, ahead)
        self.second = convolution(weights / "conv2", self.first.outputs, causal, width)

    def forward(self, x: Tensor) -> Tensor:
        return self.second.added_to(x, self.first(x), F.leaky_relu)


class Flow(nn.Module):
    """A subclass has the encoder, which reads the tokens, and the estimator, which gives a step's velocity."""

    embedding: Tensor

    def __init__(self, weights: Weights, times: Tensor, guidance: float) -> None:
        """With `guidance` above 0, each step has a second pass that gets no conditions."""
        super().__init__()
        table = weights / "input_embedding"
        self.register_buffer("embedding", table.tensor("weight", *stored_shape(table, 2)))
        _, xvector_width = stored_shape(weights / "spk_embed_affine_layer", 2)
        self.speaker = linear(weights.in_float32(), "spk_embed_affine_layer", xvector_width, MEL_BANDS)
        self.step_sizes: list[float] = times.diff().tolist()
        self.guidance = guidance

    def encode(self, embedded: Tensor, tick: Tick) -> Tensor:
        """From [1, tokens, width] to mu, which is [1, frames, MEL_BANDS]."""
        raise NotImplementedError

    def join(self, mu: Tensor, speaker: Tensor, known_mel: Tensor) -> Tensor:
        """The conditions side by side, in the estimator's order."""
        raise NotImplementedError

    def estimate(self, inputs: Tensor, step: int, tick: Tick) -> Tensor:
        """From [passes, frames, ESTIMATOR_INPUTS] to each pass's velocity, [passes, frames, MEL_BANDS]."""
        raise NotImplementedError

    def forward(self, tokens: Tensor, timbre: Timbre, noise: Tensor, tick: Tick) -> Tensor:
        """The mel of the new frames, [frames, MEL_BANDS]. `noise` covers the reference's frames too."""
        conditions = self._conditions(tokens, timbre, tick)
        x = noise.to(conditions.device)
        for step, size in enumerate(self.step_sizes):
            velocities = self.estimate(torch.cat([x.expand(len(conditions), -1, -1), conditions], 2), step, tick)
            velocity = velocities[0]
            if self.guidance:
                velocity = (1 + self.guidance) * velocity - self.guidance * velocities[1]
            x = x.add(velocity, alpha=size)
        return x[len(timbre.mel) :]

    def _conditions(self, tokens: Tensor, timbre: Timbre, tick: Tick) -> Tensor:
        device = self.embedding.device
        ids = torch.cat([timbre.tokens.long(), tokens.long()]).to(device)
        mu = self.encode(F.embedding(ids[None], self.embedding), tick)
        speaker = self.speaker(F.normalize(timbre.xvector.to(device, torch.float32), dim=0)[None, None])
        known_mel = F.pad(timbre.mel.to(device, torch.float32), (0, 0, 0, mu.shape[1] - len(timbre.mel)))
        conditions = self.join(mu, speaker.expand_as(mu), known_mel[None])
        return torch.cat([conditions, torch.zeros_like(conditions)]) if self.guidance else conditions
