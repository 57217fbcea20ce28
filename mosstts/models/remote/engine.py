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
from ...engine.base import Engine, Fingerprints
from ...engine.model_info import ModelInfo
from ...engine.validation import require_range
from . import transport, wav
from .concurrency import run_all
from .dialects import DIALECTS, delay_steps
from .discovery import Discovery, confirm, discover
from .servers import Server, parse_servers

MAX_BYTES_PER_SAMPLE = 4


class RemoteEngine(Engine):
    device = torch.device("cpu")
    dtype = torch.float32
    repeats_its_takes = False  # a bad take may come from a server that is unwell

    def __init__(self, servers: list[Server], model: ModelInfo, kind: str, found: Discovery, concurrency: int) -> None:
        """`model` and `kind` are the user's choice, and `found` is what the servers said."""
        self._dialect = DIALECTS[found.kind](model)
        self.info = self._dialect.model
        self.sample_rate, self.channels = self.info.output
        self.extra_steps = delay_steps(self.info)
        self.batch_size = 2 * concurrency
        self._servers = servers
        self._concurrency = concurrency
        self._model = model
        self._chosen_kind = kind
        self._adopt(found)

    @property
    def description(self) -> str:
        urls = ", ".join(server.url for server in self._servers)
        return f"{self.info.label} at {urls}, {self._concurrency} at once"

    @property
    def fingerprint(self) -> str:
        """The addresses are left out, so that a render can go on with other servers of the same model."""
        return f"{self.info.id} {self._dialect.title} serving {list(self._found.served)!a}"

    def fingerprints(self, on_progress: OnProgress) -> Fingerprints:
        """Ask the servers again, because they may have been restarted with another model since the last render."""
        found = self._ask_again(on_progress)
        if found.kind != self._found.kind:
            raise ServerError(
                f"The servers are now {DIALECTS[found.kind].title}. Connect to them again: in ComfyUI, change a "
                "setting of the Remote node."
            )
        self._adopt(found)
        released = None if self._other_models else f"{self.info.id} {self._dialect.title}"
        return Fingerprints(self.fingerprint, released)

    def _ask_again(self, on_progress: OnProgress) -> Discovery:
        """While no server answers, the last answer holds, so that stored takes can still be used."""
        try:
            found = discover(self._servers, self._chosen_kind, on_progress)
        except ServerError:
            return self._found
        return found if found.served else self._found

    def _adopt(self, found: Discovery) -> None:
        self._found = found
        self._other_models = [served for served in found.models if served is not self._model]
        warnings = found.warnings + [_other_model_warning(served, self._model) for served in self._other_models]
        if self._model.repository and self._model not in self._dialect.serves:
            warnings.append(f"{self._dialect.title} is not known to serve {self._model.label}.")
        self.warnings = tuple(warnings)

    def takes(self, requests: Sequence[Request], on_progress: OnProgress) -> Iterator[tuple[int, Take]]:
        adapted = [adapt_request(request, self.info) for request in requests]
        confirm_model = partial(confirm, self._found.served)
        speak = partial(transport.speak, self._servers, confirm_model, self._dialect.route)
        calls = []
        for request, warnings in adapted:
            body = self._dialect.body(request, warnings)
            calls.append(partial(speak, body, self._max_reply_bytes(request)))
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
    return RemoteEngine(servers, info, kind, discover(servers, kind, on_progress), concurrency)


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
