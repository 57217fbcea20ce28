"""The engine of every model that writes codes for a codec: encode the references, generate, decode."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from ...audio.signal import conform
from ...checkpoints.tensors import Tensors
from ...core.errors import CheckpointError, GenerationError, InputError
from ...core.types import Audio, Ending, OnProgress, Request, Take, Voice, ignore_progress
from ...decode.batch import cache_bytes
from ...decode.job import Generated, Job
from ...decode.network import Network
from ...decode.scheduler import Scheduler
from ...engine import catalog, validation
from ...engine.adapting import adapt_request
from ...kernels.placement import Placement
from ...runtime.device import computing, decoder_placement, is_out_of_memory
from ...runtime.graphs import cuda_capture
from ...runtime.lazy_module import LazyModule
from ..local_engine import WORKING_BYTES, LocalEngine, Setup
from .codec.files import Codec
from .codec.spec import CodecSpec
from .family import Family

LARGEST_BATCH = {"cuda": 32}  # elsewhere 8: beyond that a step's time grows with its rows
REMEMBERED_VOICES = 64
LESS_MEMORY = "shorten the text or the references, set kv_cache to int8, lower precision"


class MossEngine(LocalEngine):
    codec: Codec
    main_module: LazyModule[Network]

    def __init__(self, setup: Setup, family: Family) -> None:
        super().__init__(setup, family.network, _open_tensors(setup))
        self.family = family
        self.scheduler = Scheduler(cuda_capture(self.device) if setup.cuda_graphs else None)
        self.tokenizer = family.tokenizer
        self.codec = _open_codec(setup, family, self.placement)
        self.sample_rate, self.channels = self.codec.spec.sample_rate, self.codec.spec.channels
        self.extra_steps = family.extra_steps
        self.batch_size = LARGEST_BATCH.get(self.device.type, 8)
        self.require_room("The codec's decoder", self.codec.decoder, "lower precision")
        self._codes: dict[bytes, Tensor] = {}
        self._conformed: WeakKeyDictionary[Audio, Audio] = WeakKeyDictionary()

    @property
    def rounding_risk(self) -> str:
        return (
            "which can make a take run on in silence. Calibrate it once with "
            f"`mosstts quantize {self.info.name}`, and name the result in local_model_path."
        )

    @property
    def fingerprint(self) -> str:
        return f"{super().fingerprint} {self.codec.tensors.fingerprint}"

    def takes(self, requests: Sequence[Request], on_progress: OnProgress) -> Iterator[tuple[int, Take]]:
        with computing():
            prepared = [self.prepare(request) for request in requests]
            encode = partial(self.encode, on_progress=on_progress)
            places = {self.family.job(request, encode): number for number, (request, _) in enumerate(prepared)}
        shared_warnings: list[str] = []
        for job, generated in self.run(list(places), shared_warnings.append, on_progress):
            with computing():
                take = self._take(
                    job, generated, (*prepared[places[job]][1], *dict.fromkeys(shared_warnings)), on_progress
                )
            yield places[job], take

    def prepare(self, request: Request) -> tuple[Request, list[str]]:
        """Refuse the request, or fit it to the model and the codec. No weights load."""
        request, warnings = adapt_request(request, self.info)
        family, spec = self.family, self.codec.spec
        validation.require_range("n_vq_for_inference", request.codebooks or 0, 0, family.codebooks)

        def conformed(voice: Voice | None) -> Voice | None:
            if voice and voice.audio not in self._conformed:
                self._conformed[voice.audio] = conform(voice.audio, spec.sample_rate, spec.channels)
            return voice and replace(voice, audio=self._conformed[voice.audio])

        request = replace(request, voices=tuple(map(conformed, request.voices)), prefix=conformed(request.prefix))
        # Blank codes give the prompt its true length before the encoder loads.
        blank = family.job(request, lambda samples: torch.zeros(samples.shape[1] // spec.hop, family.codebooks).long())
        if len(blank.prompt) + family.extra_steps >= family.context:
            raise InputError(
                f"{validation.TEXT_INPUTS[request.task]} and the references take {len(blank.prompt):,} positions, and "
                f"{self.info.label} has {family.context:,} for them and the audio. Shorten the text or the references."
            )
        if request.max_new_tokens <= family.extra_steps:
            raise InputError(
                f"max_new_tokens is {request.max_new_tokens}, and {self.info.label} needs {family.extra_steps + 1} "
                "for its first 80 ms of audio. Raise it: 12.5 tokens make a second."
            )
        self.require_room("This take", self.main_module, LESS_MEMORY, self._cache_bytes([blank]))
        if request.prefix or any(request.voices):
            self.require_room("The codec's encoder", self.codec.encoder, "leave out the reference")
        return request, warnings

    def encode(self, samples: Tensor, on_progress: OnProgress = ignore_progress) -> Tensor:
        """[channels, samples] at the codec's rate to [frames, codebooks]."""
        key = hashlib.sha256(samples.contiguous().numpy().data).digest()
        if key not in self._codes:
            encoder, family = self.load(self.codec.encoder, on_progress), self.family
            codes = encoder.encode(samples, family.codebooks, on_progress, family.keeps_partial_frame)
            self._codes = dict([*self._codes.items(), (key, codes)][-REMEMBERED_VOICES:])
        return self._codes[key]

    def run(
        self, jobs: Sequence[Job], warn: Callable[[str], None], on_progress: OnProgress
    ) -> Iterator[tuple[Job, Generated]]:
        """Each job's tokens, as soon as it ends. As many run at once as memory allows."""
        scheduler = self.scheduler
        scheduler.max_batch = self.batch_size
        scheduler.max_cache_bytes = self.memory.capacity(self.device) - self.main_module.size - WORKING_BYTES
        cache_size = min(self._cache_bytes(jobs[: self.batch_size]), scheduler.max_cache_bytes) if jobs else 0
        try:
            for job in jobs:
                scheduler.add(job)
            while not scheduler.is_idle:
                finished = self._run_until_one_ends(int(cache_size), on_progress)
                for warning in scheduler.warnings:
                    warn(warning)
                yield from finished
        finally:
            with computing():
                scheduler.cancel_all()

    def _run_until_one_ends(self, cache_size: int, on_progress: OnProgress) -> list[tuple[Job, Generated]]:
        with computing():
            try:
                network = self.load(self.main_module, on_progress, cache_size)
                finished = self.scheduler.step(network, on_progress)
                while not finished:
                    finished = self.scheduler.step(network, on_progress)
            except RuntimeError as error:
                if is_out_of_memory(error):
                    raise GenerationError.out_of_memory(LESS_MEMORY) from None
                raise
        return finished

    def _cache_bytes(self, batch: Sequence[Job]) -> int:
        return cache_bytes(self.family.backbone.cache_shape(self.placement), batch)

    def _take(self, job: Job, generated: Generated, warnings: tuple[str, ...], on_progress: OnProgress) -> Take:
        codes, cut = self.family.codes(job, generated)
        spec = self.codec.spec
        ending: Ending = "empty" if len(codes) <= cut else "natural" if generated.ended else "limit"
        samples = torch.zeros(spec.channels, 0)
        if ending != "empty":
            samples = self.load(self.codec.decoder, on_progress).decode(codes, on_progress)[:, cut * spec.hop :]
        if not samples.isfinite().all():
            raise GenerationError.not_finite("The codec gave samples")
        return Take(Audio(samples, spec.sample_rate), ending, len(generated.tokens), str(job.audio_sampling), warnings)


def _open_tensors(setup: Setup) -> Tensors:
    path, pickle = setup.folder / "model.safetensors", setup.folder / "pytorch_model.bin"
    return Tensors.open(pickle if pickle.is_file() and not path.is_file() else path, setup.unused_tensors)


def _open_codec(setup: Setup, family: Family, placement: Placement) -> Codec:
    folder, official = setup.codec_folder, setup.info.codec
    if folder is None:
        if official is None or official.codebook_size != family.codebook_size:
            raise CheckpointError(
                f"The model in {setup.folder} has {family.codebook_size} codes in a codebook, so the official codec "
                "does not fit it. Name its own codec's folder in codec_local_path."
            )
        folder = setup.store.fetch(official.repository, setup.on_progress)
    decoding = decoder_placement(placement, official.gpu_precision if official else "float32")
    codec = Codec.open(folder, decoding, setup.memory.capacity(placement.device) - WORKING_BYTES)
    if misfit := _misfit(codec.spec, family):
        raise CheckpointError(
            f"codec_local_path: the codec in {folder} {misfit}. Name the model's own codec, or leave it empty to "
            "download that."
        )
    return codec


def _misfit(spec: CodecSpec, family: Family) -> str | None:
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
