"""What every engine with weights on this machine shares."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from torch import nn

from ..checkpoints import quantization
from ..checkpoints.adapter import Adapter
from ..checkpoints.config import SETTINGS_FILES, digest_of_settings
from ..checkpoints.repository import Repository
from ..checkpoints.store import Store
from ..checkpoints.tensors import Tensors
from ..core.messages import Message
from ..core.types import OnProgress, ignore_progress
from ..engine.base import Engine, Fingerprints
from ..engine.catalog import DEMO_FOLDER
from ..engine.model_info import ModelInfo
from ..kernels.placement import Placement
from ..layers.weights import Weights
from ..runtime.lazy_module import LazyModule, Module
from ..runtime.memory import Memory
from ..runtime.plan import WORKING_BYTES, Footprint
from . import lora, sizing


@dataclass(frozen=True)
class Setup:
    """What a family needs to open its engine."""

    info: ModelInfo
    folder: Path
    codec_folder: Path | None
    placements: Sequence[Placement]  # from the most exact to the smallest
    store: Store
    memory: Memory
    cuda_graphs: bool
    on_progress: OnProgress
    warnings: tuple[str, ...]
    watermark: bool = True
    adapters: Sequence[Adapter] = ()

    @property
    def unused_tensors(self) -> tuple[str, ...]:
        return self.info.repository.unused if self.info.repository else ()


class LocalEngine(Engine):
    """An engine whose weights are on this machine. Opening one plans its memory and reads no weights."""

    main_module: LazyModule
    settings_files: Sequence[str] = SETTINGS_FILES

    def __init__(self, setup: Setup, build: Callable[[Weights], nn.Module], tensors: Tensors) -> None:
        self.info = setup.info
        self.folder = setup.folder
        self.memory = setup.memory
        self.adapters = setup.adapters
        self.tensors, adapter_warnings = lora.merge(tensors, setup.adapters, setup.info)
        self._store = setup.store
        # Hashed now, because the files could be edited while the engine lives on with what it has read.
        self._settings_digest = digest_of_settings(setup.folder, self.settings_files)
        self.main_module = self._plan_main_module(setup, build)
        tensors.require_only(self.main_module.tensor_names)
        self.device = self.placement.device
        self.dtype = self.placement.dtype
        self.warnings = (*setup.warnings, *adapter_warnings)
        if quantization.read(setup.folder) is None:
            self.warnings += rounding_warnings(
                self.info, self.placement, setup.placements, self.memory.capacity(self.device)
            )

    @property
    def placement(self) -> Placement:
        return self.main_module.placement

    @property
    def description(self) -> str:
        return describe(self.info, self.placement, self.adapters)

    @property
    def fingerprint(self) -> str:
        return self.fingerprints(ignore_progress).exact

    @property
    def modules_of_every_take(self) -> list[LazyModule]:
        """The modules that stay on the device together where they fit, the most important first."""
        others = [value for value in vars(self).values() if isinstance(value, LazyModule)]
        return list(dict.fromkeys([self.main_module, *others]))

    def fingerprints(self, on_progress: OnProgress) -> Fingerprints:
        placement = self.placement
        model = f"{self.info.id} {placement.storage} {placement.dtype} {placement.int8_cache}"
        exact = f"{model} {self._settings_digest} {self.tensors.digest(on_progress)}"
        if self.adapters or self.is_lookalike(self.tensors, self.info.repository, "model", on_progress):
            return Fingerprints(exact)
        return Fingerprints(exact, f"{model} {self.tensors.fingerprint}")

    def is_lookalike(
        self, tensors: Tensors, official: Repository | None, demo_part: str, on_progress: OnProgress
    ) -> bool:
        """Whether version 0.1.0 took these weights for the official ones. Its takes then count as the latter's."""
        folder = self._store.find(official) if official else DEMO_FOLDER / demo_part
        return folder is not None and tensors.is_lookalike_of(folder, on_progress)

    def footprint(self, setup: Setup, main_module: LazyModule) -> Footprint:
        """What the engine would need with this main module. It is called before the other modules are opened."""
        return replace(sizing.estimate(self.info, main_module.placement), model=main_module.size)

    def load(self, module: LazyModule[Module], on_progress: OnProgress, extra_bytes: int = 0) -> Module:
        """Bring a module onto its device, with room for its activations and `extra_bytes` more."""
        self.memory.keep_together(self.modules_of_every_take)
        self.memory.make_room(module, WORKING_BYTES + extra_bytes)
        return module.load(on_progress)

    def require_room(self, what: str, module: LazyModule, remedy: str, extra_bytes: int = 0) -> None:
        """Refuse, before anything loads, a module that would not fit even alone."""
        device = module.placement.device
        capacity = self.memory.capacity(device)
        needed = module.size + extra_bytes + WORKING_BYTES
        if needed > capacity:
            raise sizing.too_large(what, needed, device, capacity, remedy)

    def warn_of_unused_codec(self, setup: Setup) -> None:
        """For a model that decodes without a codec."""
        if setup.codec_folder is not None:
            ignored = Message("{codec_local_path} was ignored: {model} has its own decoder.", model=self.info.label)
            self.warnings += (ignored,)

    def _plan_main_module(self, setup: Setup, build: Callable[[Weights], nn.Module]) -> LazyModule:
        capacity = self.memory.capacity(setup.placements[0].device)
        modules = {}
        for placement in setup.placements:
            module = LazyModule(self.info.label, build, self.tensors, placement)
            footprint = self.footprint(setup, module)
            modules[footprint] = module
            # Counting a module's bytes takes a moment, and the plan never prefers a later placement to this one.
            if footprint.together <= capacity:
                break
        return modules[sizing.choose_or_refuse(self.info, list(modules), capacity)]


def describe(info: ModelInfo, placement: Placement, adapters: Sequence[Adapter]) -> str:
    attention = "flash_attention_2" if placement.flash else "sdpa"
    cache = ", int8 KV cache" if placement.int8_cache else ""
    merged = "".join(f", LoRA {adapter.folder.name} at {adapter.strength:g}" for adapter in adapters)
    return f"{info.label} on {placement.device}, {placement.precision}, {attention}{cache}{merged}"


def rounding_warnings(
    info: ModelInfo, chosen: Placement, allowed: Sequence[Placement], capacity: int
) -> tuple[str, ...]:
    """Warn of int4 weights that are rounded while they load, without calibration."""
    if chosen.storage != "int4":
        return ()
    subject = "Only int4 fits in memory, and it" if len(allowed) > 1 else "int4"
    if not info.can_be_calibrated:
        return (f"{subject} is plainly rounded here, which costs quality. Use int8 where it fits.",)
    warning = Message(
        "{subject} is plainly rounded here, which can make a take run on in silence. Calibrate it once with "
        "`mosstts quantize {name}`, and name the result in {local_model_path}.",
        subject=subject,
        name=info.name,
    )
    if len(allowed) > 1 and sizing.fits_with_int8_cache(info, chosen, capacity):
        return (warning, Message("With {kv_cache} set to int8, the weights fit in int8 instead."))
    return (warning,)
