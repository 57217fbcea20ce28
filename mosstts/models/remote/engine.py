"""The engine whose model runs on speech servers."""

from collections.abc import Iterator, Sequence
from functools import partial

import torch

from ...audio.signal import conform
from ...core.errors import InputError, ServerError
from ...core.messages import Message
from ...core.types import MAX_CONCURRENCY, Audio, Ending, OnProgress, Progress, Request, Take, ignore_progress
from ...engine import catalog
from ...engine.adapting import adapt_request
from ...engine.base import Engine
from ...engine.catalog import ModelInfo
from ...engine.validation import require_range
from . import transport, wav
from .concurrency import run_all
from .dialects import DIALECTS, Dialect, delay_steps
from .discovery import discover
from .servers import Server, parse_servers

MAX_BYTES_PER_SAMPLE = 4


class RemoteEngine(Engine):
    device = torch.device("cpu")
    dtype = torch.float32

    def __init__(
        self,
        servers: list[Server],
        dialect: Dialect,
        concurrency: int,
        warnings: Sequence[str],
        other_models: Sequence[ModelInfo] = (),
    ) -> None:
        """`other_models` are those that the servers say they run, where that is not the dialect's model."""
        self.info = dialect.model
        self.sample_rate, self.channels = self.info.output
        self.extra_steps = delay_steps(self.info)
        self.batch_size = 2 * concurrency
        self.warnings = tuple(warnings)
        self._servers = servers
        self._dialect = dialect
        self._concurrency = concurrency
        self._other_models = other_models

    @property
    def description(self) -> str:
        urls = ", ".join(server.url for server in self._servers)
        return f"{self.info.label} at {urls}, {self._concurrency} at once"

    @property
    def fingerprint(self) -> str:
        """The addresses are left out, so that a render can go on with other servers.

        A model that was served by mistake is named, so that its takes are not reused once the right one is served.
        """
        other_ids = sorted(model.id for model in self._other_models)
        return " ".join([self.info.id, self._dialect.title, *other_ids])

    def takes(self, requests: Sequence[Request], on_progress: OnProgress) -> Iterator[tuple[int, Take]]:
        adapted = [adapt_request(request, self.info) for request in requests]
        calls = []
        for request, warnings in adapted:
            body = self._dialect.body(request, warnings)
            calls.append(partial(transport.speak, self._servers, body, self._max_reply_bytes(request)))
        remaining = len(calls)

        def report() -> None:
            on_progress(Progress("generating", 0, remaining))

        for index, reply in run_all(calls, self._concurrency, report):
            report()
            remaining -= 1
            request, warnings = adapted[index]
            yield index, self._take(request, warnings, reply)

    def _max_reply_bytes(self, request: Request) -> int:
        """Return the size of the longest take that the request allows, with room for a header or an error."""
        seconds = request.max_new_tokens / self.info.frame_rate
        samples = seconds * self.sample_rate * self.channels
        return round(samples * MAX_BYTES_PER_SAMPLE) + transport.MAX_JSON_BYTES

    def _take(self, request: Request, warnings: list[str], reply: transport.Reply) -> Take:
        audio = wav.decode(reply.body, self.sample_rate)
        if audio is None:
            raise ServerError(
                Message(
                    "{server} sent something other than usable WAV audio. Check {url} and the server's log.",
                    server=reply.server.url,
                )
            )
        steps = reply.count(self._dialect.steps_header) or self._steps_for(audio)
        ending: Ending = "natural"
        if not audio.seconds:
            ending = "empty"
        elif self._dialect.was_cut(request, reply, steps):
            ending = "limit"
        settings = str(request.sampling or self.info.sampling)
        return Take(conform(audio, self.sample_rate, self.channels), ending, steps, settings, tuple(warnings))

    def _steps_for(self, audio: Audio) -> int:
        return round(audio.seconds * self.info.frame_rate) + self.extra_steps


def connect(
    url: str, model: str, *, concurrency: int = 8, kind: str = "auto", on_progress: OnProgress = ignore_progress
) -> RemoteEngine:
    """Return an engine for the servers that `url` lists. They must be of one kind and serve the same model."""
    servers = parse_servers(url)
    require_range("concurrency", concurrency, 1, MAX_CONCURRENCY)
    _require_known_kind(kind)
    info = _known_model(model)
    discovery = discover(servers, kind, on_progress)
    dialect_class = DIALECTS[discovery.kind]
    other_models = [served for served in discovery.models if served is not info]
    warnings = discovery.warnings + [_other_model_warning(served, info) for served in other_models]
    if info.repository and info not in dialect_class.serves:
        warnings.append(f"{dialect_class.title} is not known to serve {info.label}.")
    return RemoteEngine(servers, dialect_class(info), concurrency, warnings, other_models)


def _require_known_kind(kind: str) -> None:
    if kind != "auto" and kind not in DIALECTS:
        raise InputError(
            Message(
                "{server_kind}: {kind!r} is not known. Use auto or one of {kinds}.",
                kind=kind,
                kinds=", ".join(DIALECTS),
            )
        )


def _known_model(name: str) -> ModelInfo:
    info = catalog.find(name)
    if info is None:
        raise InputError(
            Message(
                "{model_variant}: a server's model goes by its name, such as {example}, not {name!r}.",
                example=catalog.LOCAL_V15.name,
                name=name,
            )
        )
    return info


def _other_model_warning(served: ModelInfo, chosen: ModelInfo) -> str:
    return Message(
        "The server runs {served}, but {model_variant} is {chosen}. Make them the same.",
        served=served.label,
        chosen=chosen.label,
    )
