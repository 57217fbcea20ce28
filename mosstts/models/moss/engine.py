"""The engine of every model that writes codes for a codec: encode the references, generate, decode."""

import functools
from collections.abc import Sequence
from dataclasses import replace

from torch import Tensor

from ...core.types import Audio, OnProgress, Request, Take, ignore_progress
from ...decode.job import Generated, Job, shared_tokens
from ...engine import validation
from ...engine.adapting import adapt_request
from ...engine.base import Fingerprints
from ...engine.live import LiveBatch
from ...engine.validation import require_first_frame
from ...kernels.placement import Placement
from ...runtime import plan
from ...runtime.device import decoder_placement
from ...runtime.lazy_module import LazyModule
from .. import sizing
from ..local_engine import Setup
from ..scheduled_engine import ScheduledEngine, as_take
from .codec.files import Codec
from .codec.network import stream_bytes
from .family import Family
from .live import LiveFrames
from .opening import open_codec, open_tensors
from .references import DraftJob, References
from .take_decoder import TakeDecoder


class MossEngine(ScheduledEngine):
    codec: Codec

    def __init__(self, setup: Setup, family: Family) -> None:
        self.family = family
        # Cached, because the memory plan may open the codec too, to count its bytes.
        self._open_codec = functools.cache(functools.partial(open_codec, setup, family))
        super().__init__(setup, family.backbone, family.network, open_tensors(setup))
        self.codec = self._open_codec(self._decoder_placement(self.placement))
        self.tokenizer = family.tokenizer
        self.sample_rate = self.codec.spec.sample_rate
        self.channels = self.codec.spec.channels
        self.extra_steps = family.extra_steps
        self._references = References(self.codec.spec)

    @property
    def companions(self) -> list[LazyModule]:
        return [self.codec.decoder]

    @property
    def stream_bytes(self) -> int:
        return stream_bytes(self.codec.spec, self.codec.decoder.placement)

    def fingerprints(self, on_progress: OnProgress) -> Fingerprints:
        model = super().fingerprints(on_progress)
        tensors = self.codec.tensors
        exact = f"{model.exact} {self.codec.settings_digest} {tensors.digest(on_progress)}"
        official = self.info.codec.repository if self.info.codec else None
        if model.released is None or self.is_lookalike(tensors, official, "codec", on_progress):
            return Fingerprints(exact)
        return Fingerprints(exact, f"{model.released} {tensors.fingerprint}")

    def footprint(self, setup: Setup, main_module: LazyModule) -> plan.Footprint:
        placement = main_module.placement
        # The official codec may not be downloaded yet, so its size comes from the catalogue.
        decoder = sizing.companion_bytes(self.info, placement)
        if setup.codec_folder is not None:
            decoder = (self._open_codec(self._decoder_placement(placement)).decoder.size,)
        cache = self.backbone.cache_shape(placement)
        return sizing.footprint(self.info, placement, main_module.size, decoder, cache)

    def live_batch(self) -> LiveBatch:
        return LiveFrames(self) if self.can_stream else super().live_batch()

    def live_job(self, request: Request, on_progress: OnProgress) -> Job:
        """The job of a prepared request. All that its prompt has before the text is marked as reusable."""
        (job,) = self.build_jobs([request], on_progress)
        hop = self.codec.spec.hop
        draft = DraftJob(self.family, request, hop)
        with_other_text = DraftJob(self.family, replace(request, text="_"), hop)
        return replace(job, reusable_tokens=shared_tokens(draft.job, with_other_text.job))

    def prepare(self, request: Request) -> tuple[Request, list[str]]:
        """Adapt the request to the model and its recordings to the codec, or refuse it. No weights load."""
        request, warnings = adapt_request(request, self.info)
        validation.require_range("n_vq_for_inference", request.codebooks or 0, 0, self.family.codebooks)
        require_first_frame(request, self.info, self.extra_steps)
        return self._references.conformed(request), warnings

    def encode(self, samples: Tensor, on_progress: OnProgress = ignore_progress) -> Tensor:
        """Encode [channels, samples] at the codec's rate as [frames, codebooks]."""
        return self._references.codes(samples, functools.partial(self._run_encoder, on_progress=on_progress))

    def build_jobs(self, requests: Sequence[Request], on_progress: OnProgress) -> list[Job]:
        drafts = [DraftJob(self.family, request, self.codec.spec.hop) for request in requests]
        for request, draft in zip(requests, drafts, strict=True):
            self._check_prompt(request, draft.job)
        encode = functools.partial(self.encode, on_progress=on_progress)
        jobs = [draft.finish(encode) for draft in drafts]
        # An encoder that was too large for the card has run in RAM, where nothing else would ever evict it.
        if self.codec.encoder.resident and self.codec.encoder.placement.device != self.device:
            self.codec.encoder.evict()
        return jobs

    def take(
        self, request: Request, job: Job, generated: Generated, warnings: tuple[str, ...], on_progress: OnProgress
    ) -> Take:
        samples = TakeDecoder(self, job).read(generated, on_progress)
        return as_take(Audio(samples, self.sample_rate), job, generated, warnings)

    def _decoder_placement(self, model: Placement) -> Placement:
        return decoder_placement(model, self.info.codec.gpu_precision if self.info.codec else "float32")

    def _check_prompt(self, request: Request, job: Job) -> None:
        validation.require_context(request, len(job.prompt), self.family.context, self.info, self.extra_steps)
        self.require_room_for_take(job)

    def _run_encoder(self, samples: Tensor, on_progress: OnProgress) -> Tensor:
        self.require_room("The codec's encoder", self.codec.encoder, "Close other programs or leave out the reference.")
        encoder = self.load(self.codec.encoder, on_progress)
        return encoder.encode(samples, self.family.codebooks, on_progress, self.family.keeps_partial_frame)
