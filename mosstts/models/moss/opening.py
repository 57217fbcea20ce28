"""Opens the files of a model that writes codes, and finds the codec that fits it."""

from pathlib import Path

from ...checkpoints.tensors import Tensors
from ...core.errors import CheckpointError
from ...core.messages import Message
from ...engine import catalog
from ...kernels.placement import Placement
from ...runtime.plan import WORKING_BYTES
from ..local_engine import Setup
from .codec.files import Codec
from .codec.spec import CodecSpec
from .family import Family


def open_tensors(setup: Setup) -> Tensors:
    """Nano is published as a pickle, and every other model as safetensors."""
    path = setup.folder / "model.safetensors"
    pickle = setup.folder / "pytorch_model.bin"
    if pickle.is_file() and not path.is_file():
        path = pickle
    return Tensors.open(path, setup.unused_tensors)


def open_codec(setup: Setup, family: Family, decoding: Placement) -> Codec:
    """Open the codec that the user named, or else the model's official one, which is downloaded if need be."""
    folder = setup.codec_folder or _fetch_official_codec(setup, family)
    codec = Codec.open(folder, decoding, setup.memory.capacity(decoding.device) - WORKING_BYTES)
    misfit = _misfit(codec.spec, family)
    if misfit:
        raise CheckpointError(
            Message(
                "{codec_local_path}: the codec in {folder} {misfit}. Name the model's own codec, or leave it empty to "
                "download that.",
                folder=folder,
                misfit=misfit,
            )
        )
    # The encoder is needed once for each new voice, which does not earn it gigabytes of RAM.
    codec.encoder.worth_parking = False
    return codec


def _fetch_official_codec(setup: Setup, family: Family) -> Path:
    official = setup.info.codec
    if official is None or official.codebook_size != family.codebook_size:
        raise CheckpointError(
            Message(
                "The model in {folder} has {size} codes in a codebook, so the official codec does not fit it. "
                "Name its own codec's folder in {codec_local_path}.",
                folder=setup.folder,
                size=family.codebook_size,
            )
        )
    return setup.store.fetch(official.repository, setup.on_progress)


def _misfit(spec: CodecSpec, family: Family) -> str | None:
    """How the codec differs from the one that the model needs, or None if it fits."""
    model = family.info
    same_codes = spec.codebook_size == family.codebook_size and spec.codebooks >= family.codebooks
    if spec.sample_rate != family.sample_rate or not same_codes:
        return (
            f"has {spec.codebooks} codebooks of {spec.codebook_size} codes at {spec.sample_rate} Hz, but {model.label} "
            f"needs {family.codebooks} of {family.codebook_size} at {family.sample_rate} Hz"
        )
    # Two of the official codecs agree in all of the above, yet each makes noise of the other's codes.
    found = next((codec for codec in catalog.CODECS if codec.stages == len(spec.encoder)), None)
    if found and model.codec and found.stages != model.codec.stages:
        return f"is {found.repository.name}, but {model.label} needs {model.codec.repository.name}"
    return None
