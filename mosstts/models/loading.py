"""Opens an engine from a name or a folder: find the model, plan its memory, and only then download it."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..checkpoints import quantization
from ..checkpoints.adapter_files import has_adapter
from ..checkpoints.repository import Repository
from ..checkpoints.store import Store, typed_path
from ..core.errors import CheckpointError, InputError
from ..core.messages import Message
from ..core.storage import is_same_file
from ..core.types import OnProgress, Request, ignore_progress
from ..engine.catalog import DEMO, DEMO_FOLDER
from ..engine.model_info import Ability, ModelInfo
from .locating import Located, locate

# The modules that import torch are imported on use, so that the command starts quickly.
if TYPE_CHECKING:
    import torch

    from ..checkpoints.adapter import Adapter
    from ..engine.base import Engine
    from ..kernels.placement import Placement
    from ..runtime.memory import Memory
    from .deferred import DeferredEngine
    from .local_engine import LocalEngine

# Each of these modules has `open_engine(setup)`.
FAMILY_MODULES = {
    "delay": ".moss.delay",
    "local": ".moss.local",
    "local15": ".moss.local15",
    "nano": ".moss.nano",
    "realtime": ".moss.realtime",
    "sound_effect": ".sound_effect.engine",
    "chatterbox_turbo": ".chatterbox.engine",
    "chatterbox": ".chatterbox.engine",
    "cosyvoice": ".cosyvoice.engine",
}
CUDA_GRAPHS = {"auto": True, "off": False}
MAX_LORA_STRENGTH = 10.0


def load(
    name_or_folder: str | Path,
    *,
    variant: str | None = None,
    codec: str | Path | None = None,
    precision: str = "auto",
    kv_cache: str = "auto",
    attention: str = "auto",
    device: str | torch.device = "auto",
    cuda_graphs: bool | str = True,
    store: Store | None = None,
    memory: Memory | None = None,
    on_progress: OnProgress = ignore_progress,
    defer_download: bool = False,
    watermark: bool = True,
    lora: str | Path | Sequence[str | Path] | None = None,
    lora_strength: float | Sequence[float] = 1.0,
) -> Engine:
    """Open a model by short name, repository id or folder, downloading what is missing.

    A model that does not fit in memory is refused before it is downloaded. Every file is checked here, but weights
    are read only when the first request needs them. With `defer_download`, the download too waits for the first
    request, and starts only if that request is valid.

    `variant` names the model where a folder's files leave it open. `codec` is a folder to use instead of the model's
    own codec. `cuda_graphs` is "auto" or "off", or True or False for the same. `watermark` is Chatterbox's own mark.
    `lora` is an adapter's folder or a list of them, and `lora_strength` is one number for all or one for each.
    """
    from ..runtime.memory import Memory
    from .defaults import device_for

    store = store or Store.default()
    memory = memory or Memory()
    uses_graphs = _uses_cuda_graphs(cuda_graphs)
    codec_folder = store.folder(codec, "codec_local_path") if codec else None
    model = locate(name_or_folder, variant, store, on_progress)
    _require_packages(model.info, watermark)
    if model.info is DEMO and codec_folder is None:
        codec_folder = DEMO_FOLDER / "codec"

    device = device_for(model.info, device, memory)
    placements, warnings = _placements(model, device, precision, attention, kv_cache)
    model = replace(model, warnings=(*model.warnings, *warnings))
    opener = _Opener(model, codec_folder, placements, store, memory, uses_graphs, watermark)
    for folder, strength in _with_strengths(lora, lora_strength):
        opener = opener.with_adapter(folder, strength)
    return opener.start(defer_download, on_progress)


def with_lora(
    engine: Engine,
    lora: str | Path,
    strength: float = 1.0,
    *,
    memory: Memory | None = None,
    on_progress: OnProgress = ignore_progress,
) -> Engine:
    """Another engine, with the adapter in the folder `lora` beside any that `engine` has. Nothing is downloaded."""
    if engine.opener is None:
        raise InputError(Message("{lora}: a server's model cannot be changed from here. Give the server the adapter."))
    opener: _Opener = replace(engine.opener, memory=memory or engine.opener.memory)
    return opener.with_adapter(lora, strength).start(True, on_progress)


@dataclass(frozen=True)
class _Opener:
    """Opens one model with settings that have been checked."""

    model: Located
    codec_folder: Path | None
    placements: list[Placement]
    store: Store
    memory: Memory
    cuda_graphs: bool
    watermark: bool
    adapters: tuple[Adapter, ...] = ()

    @property
    def warnings(self) -> tuple[str, ...]:
        folder = self.model.files
        if isinstance(folder, Repository) or not has_adapter(folder):
            return self.model.warnings
        if any(is_same_file(adapter.folder, folder) for adapter in self.adapters):
            return self.model.warnings
        # Only the user knows whether the weights hold the adapter already, and merging it twice would be wrong.
        unapplied = (
            f"{folder} has a LoRA adapter beside its weights, which the loader does not apply. Unless it is merged "
            "into them already, add it with MOSS-TTS Load LoRA, or with --lora on the command line."
        )
        return (*self.model.warnings, unapplied)

    def with_adapter(self, typed: str | Path, strength: float) -> _Opener:
        from ..engine.validation import require_range
        from .lora import open_adapter

        require_range("lora_strength", strength, -MAX_LORA_STRENGTH, MAX_LORA_STRENGTH)
        adapter = open_adapter(
            self.store.folder(typed, "lora"), typed_path(typed).name, strength, self.model, self.adapters
        )
        return replace(self, adapters=(*self.adapters, adapter))

    def start(self, defer_download: bool, on_progress: OnProgress) -> Engine:
        if not self.download_gb():
            return self.open(on_progress)
        deferred = self.plan(on_progress)
        deferred.opener = self
        return deferred if defer_download else deferred.open(on_progress)

    def download_gb(self) -> float:
        """The size of the model and the codec, as far as they are missing."""
        info = self.model.info
        size = 0.0
        if isinstance(self.model.files, Repository):
            size += info.sizes.download_gb
        if info.codec and self.codec_folder is None and self.store.find(info.codec.repository) is None:
            size += info.codec.download_gb
        return size

    def plan(self, on_progress: OnProgress) -> DeferredEngine:
        """Plan the memory from the catalogue's sizes, without a download."""
        from ..runtime import plan
        from . import sizing
        from .deferred import DeferredEngine
        from .local_engine import rounding_warnings

        info = self.model.info
        capacity = self.memory.capacity(self.placements[0].device)
        footprints = [sizing.estimate(info, placement) for placement in self.placements]
        warnings = self.warnings
        if isinstance(self.model.files, Repository):
            chosen = sizing.choose_or_refuse(info, footprints, capacity)
            warnings += rounding_warnings(info, chosen.placement, self.placements, capacity)
        else:
            # A folder may hold a model of another size. Its engine counts it, before it downloads the codec.
            chosen = plan.choose(footprints, capacity) or footprints[-1]

        def require_room(request: Request) -> None:
            if isinstance(self.model.files, Repository):
                free = self.memory.capacity(chosen.placement.device)
                sizing.require_room_by_estimate(info, chosen.placement, free, request)

        return DeferredEngine(
            info, chosen.placement, self.adapters, self.download_gb(), warnings, require_room, self.open, on_progress
        )

    def open(self, on_progress: OnProgress) -> LocalEngine:
        """Open the engine. If it finds fault with one of our downloads, that is mended and it is opened again."""
        try:
            return self._open_family(on_progress)
        except CheckpointError as error:
            info = self.model.info
            repositories = filter(None, (info.repository, info.codec.repository if info.codec else None))
            if not any(self.store.mend(repository, error, on_progress) for repository in repositories):
                raise
        return self._open_family(on_progress)

    def _open_family(self, on_progress: OnProgress) -> LocalEngine:
        from .local_engine import Setup

        files = self.model.files
        setup = Setup(
            info=self.model.info,
            folder=self.store.fetch(files, on_progress) if isinstance(files, Repository) else files,
            codec_folder=self.codec_folder,
            placements=self.placements,
            store=self.store,
            memory=self.memory,
            cuda_graphs=self.cuda_graphs,
            on_progress=on_progress,
            warnings=self.warnings,
            watermark=self.watermark,
            adapters=self.adapters,
        )
        family = importlib.import_module(FAMILY_MODULES[setup.info.family], __package__)
        engine: LocalEngine = family.open_engine(setup)
        engine.opener = self
        return engine


def _require_packages(info: ModelInfo, watermark: bool) -> None:
    """Some models need a package that an install may lack. The user should hear of it before gigabytes arrive."""
    if info.watermarks and watermark:
        from .chatterbox.watermark import require_watermark

        require_watermark()
    if info.runs_onnx:
        from .cosyvoice.reference import require_onnxruntime

        require_onnxruntime()


def _with_strengths(
    lora: str | Path | Sequence[str | Path] | None, strength: float | Sequence[float]
) -> list[tuple[str | Path, float]]:
    folders = [lora] if isinstance(lora, (str, Path)) else list(lora or ())
    folders = [folder for folder in folders if folder]
    strengths = list(strength) if isinstance(strength, Sequence) else [strength]
    if not folders and strengths not in ([], [1]):
        raise InputError(Message("{lora_strength} has no effect without {lora}. Name the adapter, or leave it out."))
    if len(strengths) <= 1:
        strengths = (strengths or [1.0]) * len(folders)
    if len(strengths) != len(folders):
        template = "{lora_strength} has {given} values, and {lora} has {count}. Give one for all, or one for each."
        raise InputError(Message(template, given=len(strengths), count=len(folders)))
    return list(zip(folders, strengths, strict=True))


def _uses_cuda_graphs(setting: bool | str) -> bool:
    if not isinstance(setting, str):
        return bool(setting)
    if setting not in CUDA_GRAPHS:
        raise InputError(Message("{cuda_graphs}: {value!r} is not known. Use auto or off.", value=setting))
    return CUDA_GRAPHS[setting]


def _placements(
    model: Located, device: torch.device, precision: str, attention: str, kv_cache: str
) -> tuple[list[Placement], list[str]]:
    """The placements that the settings allow for this model, and a warning for each setting that it ignores."""
    from ..runtime.device import holds_int8_cache, placements

    allowed = placements(device, precision, attention, kv_cache)
    warnings: list[str] = []
    if isinstance(model.files, Path) and quantization.read(model.files) is not None:
        allowed = placements(device, "int4", attention, kv_cache)
        if precision not in ("auto", "int4"):
            warnings.append(Message("{precision} was ignored: {folder} holds int4 weights.", folder=model.files))
    if kv_cache == "int8" and (model.info.can(Ability.GUIDANCE) or not holds_int8_cache(allowed[0])):
        allowed = [replace(placement, int8_cache=False) for placement in allowed]
        warnings.append(
            Message(
                "{kv_cache} was ignored: {model} cannot use an int8 cache on {where}.",
                model=model.info.label,
                where=device,
            )
        )
    return allowed, warnings
