"""Reads cosyvoice3.yaml. Its tags name the makers' Python classes, and none of them is run."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...checkpoints.config import FETCH_AGAIN, Config, read_settings_file
from ...core.errors import CheckpointError, require_package
from ..s3.timbre import SAMPLE_RATE, SAMPLES_PER_FRAME

FILE_NAME = "cosyvoice3.yaml"
MAX_BYTES = 100_000  # the real file has 7 kB, and PyYAML is slow
STFT_HOP = 4  # the vocoder's last layer gives a spectrum for every 4 samples


@dataclass(frozen=True)
class SamplingConfig:
    top_p: float
    top_k: int
    win_size: int  # how many of the last tokens are searched for a repeat
    tau_r: float  # the share of them that one token must fill to be drawn again


@dataclass(frozen=True)
class DitConfig:
    dim: int
    depth: int
    heads: int
    dim_head: int
    ff_mult: int


@dataclass(frozen=True)
class FlowConfig:
    vocab_size: int
    pre_lookahead_channels: int
    pre_lookahead_len: int
    inference_cfg_rate: float
    estimator: DitConfig


@dataclass(frozen=True)
class HiftConfig:
    """The vocoder's settings."""

    base_channels: int
    nsf_alpha: float
    nsf_sigma: float
    nsf_voiced_threshold: float
    upsample_rates: tuple[int, ...]
    upsample_kernel_sizes: tuple[int, ...]
    resblock_kernel_sizes: tuple[int, ...]
    resblock_dilation_sizes: tuple[tuple[int, ...], ...]
    source_resblock_kernel_sizes: tuple[int, ...]
    source_resblock_dilation_sizes: tuple[tuple[int, ...], ...]
    lrelu_slope: float
    audio_limit: float
    f0_cond_channels: int


@dataclass(frozen=True)
class CosyConfig:
    """The fields have the names that the file gives them."""

    sample_rate: int
    spk_embed_dim: int
    speech_token_size: int
    sampling: SamplingConfig
    flow: FlowConfig
    hift: HiftConfig

    @classmethod
    def read(cls, folder: Path) -> CosyConfig:
        top = Section(_parse(folder / FILE_NAME), folder / FILE_NAME)
        config = cls(
            sample_rate=top.size("sample_rate"),
            spk_embed_dim=top.size("spk_embed_dim"),
            speech_token_size=top.size("llm.speech_token_size"),
            sampling=_sampling(top / "llm.sampling"),
            flow=_flow(top / "flow"),
            hift=_hift(top / "hift"),
        )
        if config.sample_rate != SAMPLE_RATE:
            raise top.refuse("sample_rate", f"is not {SAMPLE_RATE}")
        if config.flow.vocab_size < config.speech_token_size:
            raise top.refuse("flow.vocab_size", "is less than `llm.speech_token_size`")
        return config


@dataclass(frozen=True)
class Section:
    """The part of the file under `prefix`. A key may have dots, and errors name it from the top of the file."""

    tree: Any
    path: Path
    prefix: str = ""

    def __truediv__(self, key: str) -> Section:
        return Section(self.tree, self.path, f"{self.prefix}{key}.")

    def size(self, key: str) -> int:
        return self._holding(key, self._find(key)).size(self.prefix + key)

    def number(self, key: str, most: float = 1e6) -> float:
        number = self._holding(key, self._find(key)).number(self.prefix + key)
        if not 0 <= number <= most:
            raise self.refuse(key, f"is not between 0 and {most:g}")
        return float(number)

    def sizes(self, key: str, count: int | None = None) -> tuple[int, ...]:
        return self._sizes(key, self._list(key, self._find(key), count))

    def rows_of_sizes(self, key: str, count: int) -> tuple[tuple[int, ...], ...]:
        return tuple(self._sizes(key, self._list(key, row)) for row in self._list(key, self._find(key), count))

    def refuse(self, key: str, reason: str) -> CheckpointError:
        return Config({}, self.path).refuse(f"`{self.prefix}{key}` {reason}")

    def _find(self, key: str) -> Any:
        value = self.tree
        for name in (self.prefix + key).split("."):
            if not isinstance(value, dict) or name not in value:
                raise self.refuse(key, "is missing")
            value = value[name]
        return value

    def _list(self, key: str, value: Any, count: int | None = None) -> list[Any]:
        if not isinstance(value, list) or not value:
            raise self.refuse(key, "is not a list of sizes")
        if count is not None and len(value) != count:
            raise self.refuse(key, f"has {len(value)} entries instead of {count}")
        return value

    def _sizes(self, key: str, values: list[Any]) -> tuple[int, ...]:
        return tuple(self._holding(key, value).size(self.prefix + key) for value in values)

    def _holding(self, key: str, value: Any) -> Config:
        """Wrap one value, so that it is checked like those of a JSON config."""
        return Config({self.prefix + key: _as_number(value)}, self.path)


def _sampling(sampling: Section) -> SamplingConfig:
    return SamplingConfig(
        top_p=sampling.number("top_p", most=1),
        top_k=sampling.size("top_k"),
        win_size=sampling.size("win_size"),
        tau_r=sampling.number("tau_r"),
    )


def _flow(flow: Section) -> FlowConfig:
    dit = flow / "decoder.estimator"
    return FlowConfig(
        vocab_size=flow.size("vocab_size"),
        pre_lookahead_channels=flow.size("pre_lookahead_layer.channels"),
        pre_lookahead_len=flow.size("pre_lookahead_layer.pre_lookahead_len"),
        inference_cfg_rate=flow.number("decoder.cfm_params.content.inference_cfg_rate"),
        estimator=DitConfig(
            dim=dit.size("dim"),
            depth=dit.size("depth"),
            heads=dit.size("heads"),
            dim_head=dit.size("dim_head"),
            ff_mult=dit.size("ff_mult"),
        ),
    )


def _hift(hift: Section) -> HiftConfig:
    rates = hift.sizes("upsample_rates")
    if math.prod(rates) * STFT_HOP != SAMPLES_PER_FRAME:
        raise hift.refuse("upsample_rates", f"does not multiply to {SAMPLES_PER_FRAME // STFT_HOP}")
    kernels = hift.sizes("resblock_kernel_sizes")
    return HiftConfig(
        base_channels=hift.size("base_channels"),
        nsf_alpha=hift.number("nsf_alpha"),
        nsf_sigma=hift.number("nsf_sigma"),
        nsf_voiced_threshold=hift.number("nsf_voiced_threshold"),
        upsample_rates=rates,
        upsample_kernel_sizes=hift.sizes("upsample_kernel_sizes", len(rates)),
        resblock_kernel_sizes=kernels,
        resblock_dilation_sizes=hift.rows_of_sizes("resblock_dilation_sizes", len(kernels)),
        source_resblock_kernel_sizes=hift.sizes("source_resblock_kernel_sizes", len(rates)),
        source_resblock_dilation_sizes=hift.rows_of_sizes("source_resblock_dilation_sizes", len(rates)),
        lrelu_slope=hift.number("lrelu_slope"),
        audio_limit=hift.number("audio_limit"),
        f0_cond_channels=hift.size("f0_predictor.cond_channels"),
    )


def _parse(path: Path) -> Any:
    yaml = require_package("yaml", "PyYAML", "CosyVoice3")
    contents = read_settings_file(path)
    if len(contents) > MAX_BYTES:
        raise CheckpointError(f"{path} has over {MAX_BYTES // 1000} kB, which is too much. {FETCH_AGAIN}")
    try:
        # BaseLoader ignores every tag, and builds only dictionaries, lists and strings.
        return yaml.load(contents, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError) as error:
        reason = " ".join(str(error).split())[:200]
        raise CheckpointError(f"{path} is not valid YAML ({reason}). {FETCH_AGAIN}") from None


def _as_number(value: Any) -> Any:
    """The number that a string spells, or else the value as it is."""
    for kind in (int, float):
        try:
            return kind(value)
        except (TypeError, ValueError):
            continue
    return value
