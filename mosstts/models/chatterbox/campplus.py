"""CAM++, the network whose x-vector tells the flow who speaks."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...layers.module_list import ModuleList
from ...layers.weights import Weights
from ..s3.layers import Tick
from ..s3.spectra import KALDI_BANDS, kaldi_fbank
from .plain_layers import BatchNorm, SameConvolution, finite_on_cpu, without_cudnn

DILATIONS = (1, 2, 2)  # of the three dense blocks
STRETCH_FRAMES = 100
# The strides of the head's convolutions, over bands and time.
KEEP = (1, 1)
HALVE_BANDS = (2, 1)
HEAD_BANDS = KALDI_BANDS // 8


class CamPlusPlus(nn.Module):
    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.head = Head(weights / "head")
        weights = weights / "xvector"
        first = SameConvolution(weights / "tdnn.linear", self.head.outputs, stride=(2,))
        width = first.outputs
        layers: list[nn.Module] = [first, _nonlinear(weights / "tdnn.nonlinear", width)]
        for number, dilation in enumerate(DILATIONS, 1):
            block = weights / f"block{number}"
            for index in range(block.count("tdnnd{}.linear1.weight", first=1)):
                layer = DenseLayer(block / f"tdnnd{index + 1}", width, dilation)
                layers.append(layer)
                width += layer.added_channels
            transit = SameConvolution(weights / f"transit{number}.linear", width)
            layers += [_nonlinear(weights / f"transit{number}.nonlinear", width), transit]
            width = transit.outputs
        self.layers = ModuleList([*layers, _nonlinear(weights / "out_nonlinear", width)])
        self.last = SameConvolution(weights / "dense.linear", 2 * width)
        self.width = self.last.outputs
        self.last_norm = BatchNorm(weights / "dense.nonlinear.batchnorm", self.width, affine=False)

    @without_cudnn()
    def forward(self, samples: Tensor, tick: Tick) -> Tensor:
        """The x-vector of mono samples at 16 kHz, on the CPU."""
        x = self.head(kaldi_fbank(samples).T[None, None].to(self.last.weight.device))
        for layer in self.layers:
            tick()
            x = layer(x)
        statistics = torch.cat([x.mean(2, keepdim=True), x.std(2, keepdim=True)], 1)
        return finite_on_cpu(self.last_norm(self.last(statistics)).flatten(), "speaker encoder")


class Head(nn.Module):
    """Reads the filter bank as a picture, and folds what is left of its bands into the channels."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        first = SameConvolution(weights / "conv1", 1, stride=KEEP)
        width = first.outputs
        self.layers = nn.Sequential(
            first,
            BatchNorm(weights / "bn1", width),
            nn.ReLU(),
            ResidualBlock(weights / "layer1.0", width, HALVE_BANDS),
            ResidualBlock(weights / "layer1.1", width, KEEP),
            ResidualBlock(weights / "layer2.0", width, HALVE_BANDS),
            ResidualBlock(weights / "layer2.1", width, KEEP),
            SameConvolution(weights / "conv2", width, width, HALVE_BANDS),
            BatchNorm(weights / "bn2", width),
            nn.ReLU(),
        )
        self.outputs = width * HEAD_BANDS

    def forward(self, x: Tensor) -> Tensor:
        return self.layers(x).flatten(1, 2)


class ResidualBlock(nn.Module):
    def __init__(self, weights: Weights, width: int, stride: tuple[int, int]) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            SameConvolution(weights / "conv1", width, width, stride),
            BatchNorm(weights / "bn1", width),
            nn.ReLU(),
            SameConvolution(weights / "conv2", width, width, KEEP),
            BatchNorm(weights / "bn2", width),
        )
        self.shortcut = nn.Sequential()
        if stride != KEEP:
            self.shortcut.append(SameConvolution(weights / "shortcut.0", width, width, stride))
            self.shortcut.append(BatchNorm(weights / "shortcut.1", width))

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.layers(x) + self.shortcut(x))


class DenseLayer(nn.Module):
    """Appends channels, which a mask from the frame's context gates."""

    def __init__(self, weights: Weights, inputs: int, dilation: int) -> None:
        super().__init__()
        narrowing = SameConvolution(weights / "linear1", inputs)
        width = narrowing.outputs
        self.bottleneck = nn.Sequential(
            _nonlinear(weights / "nonlinear1", inputs), narrowing, _nonlinear(weights / "nonlinear2", width)
        )
        self.local = SameConvolution(weights / "cam_layer.linear_local", width, dilation=dilation)
        self.added_channels = self.local.outputs
        hidden = SameConvolution(weights / "cam_layer.linear1", width)
        gate = SameConvolution(weights / "cam_layer.linear2", hidden.outputs, self.added_channels)
        self.mask = nn.Sequential(hidden, nn.ReLU(), gate, nn.Sigmoid())

    def forward(self, x: Tensor) -> Tensor:
        hidden = self.bottleneck(x)
        stretches = torch.stack([stretch.mean(2) for stretch in hidden.split(STRETCH_FRAMES, 2)], 2)
        masks = self.mask(stretches + hidden.mean(2, keepdim=True))
        mask = masks.repeat_interleave(STRETCH_FRAMES, 2)[..., : x.shape[2]]
        return torch.cat([x, self.local(hidden) * mask], 1)


def _nonlinear(weights: Weights, width: int) -> nn.Module:
    return nn.Sequential(BatchNorm(weights / "batchnorm", width), nn.ReLU())
