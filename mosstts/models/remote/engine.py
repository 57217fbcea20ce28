"""The engine whose model runs on servers."""

import io
import json
from collections.abc import Iterator, Sequence
from functools import partial

import aiohttp
import torch

from ...audio.files import decode_audio
from ...audio.signal import conform
from ...core.errors import InputError, ServerError
from ...core.types import (
    FRAMES_PER_SECOND,
    MAX_CONCURRENCY,
    Audio,
    Ending,
    OnProgress,
    Progress,
    Request,
    Take,
    ignore_progress,
)
from ...engine import catalog
from ...engine.adapting import adapt_request
from ...engine.base import Engine
from ...engine.validation import require_range
from . import transport
from .dialects import DIALECTS, Dialect
from .servers import Server, parse_servers, without_key

EMPTY_WAV_BYTES = 100


class RemoteEngine(Engine):
    device, dtype = torch.device("cpu"), torch.float32

    def __init__(self, servers: list[Server], dialect: Dialect, concurrency: int, warnings: Sequence[str]) -> None:
        self.info = dialect.model
        self.sample_rate, self.channels = self.info.output
        self.extra_steps = (self.info.signs.codebooks or 0) if self.info.family == "delay" else 0
        self.batch_size = 2 * concurrency
        self.warnings = tuple(warnings)
        self._servers, self._dialect, self._concurrency = servers, dialect, concurrency

    @property
    def description(self) -> str:
        return f"{self.info.label} at {', '.join(server.url for server in self._servers)}, {self._concurrency} at once"

    @property
    def fingerprint(self) -> str:
        """Without the addresses, so that a render can go on with other servers."""
        return f"{self.info.id} {self._dialect.title}"

    def takes(self, requests: Sequence[Request], on_progress: OnProgress) -> Iterator[tuple[int, Take]]:
        fitted = [adapt_request(request, self.info) for request in requests]
        calls = [
            partial(
                transport.post, self._servers, "/v1/audio/speech", self._dialect.body(*pair), self._most_bytes(pair[0])
            )
            for pair in fitted
        ]
        done = 0

        def report() -> None:
            on_progress(Progress("generating", 0, len(calls) - done))

        for number, reply in transport.run_all(calls, self._concurrency, report):
            report()
            done += 1
            yield number, self._take(*fitted[number], reply)

    def _most_bytes(self, request: Request) -> int:
        """Four bytes a sample, for all that the request allows."""
        samples = request.max_new_tokens / FRAMES_PER_SECOND * self.sample_rate * self.channels
        return round(4 * samples) + transport.SMALL_REPLY

    def _take(self, request: Request, warnings: list[str], reply: transport.Reply) -> Take:
        audio = decode_audio(io.BytesIO(reply.body), "wav")
        if audio is None and reply.body.startswith(b"RIFF") and len(reply.body) < EMPTY_WAV_BYTES:
            audio = Audio(torch.zeros(1, 0), self.sample_rate)
        if audio is None or not audio.samples.isfinite().all():
            raise ServerError(
                f"{reply.server.url} sent something other than sound WAV audio. Check url and the server's log."
            )
        counted = reply.headers.get("X-Completion-Tokens") or reply.headers.get("X-VLLM-OMNI-OUTPUT-TOKENS", "")
        steps = int(counted) if counted.isdecimal() else round(audio.seconds * FRAMES_PER_SECOND) + self.extra_steps
        is_cut = reply.headers.get("X-Finish-Reason", "length" if steps >= request.max_new_tokens else "") == "length"
        ending: Ending = "empty" if not audio.seconds else "limit" if is_cut else "natural"
        settings = str(request.sampling or self.info.sampling)
        return Take(conform(audio, self.sample_rate, self.channels), ending, steps, settings, tuple(warnings))


def connect(
    url: str, model: str, *, concurrency: int = 8, kind: str = "auto", on_progress: OnProgress = ignore_progress
) -> RemoteEngine:
    """`url` names one server or several, all of one kind and with the same model."""
    servers = parse_servers(url)
    require_range("concurrency", concurrency, 1, MAX_CONCURRENCY)
    if kind != "auto" and kind not in DIALECTS:
        raise InputError(f"server_kind: {kind!r} is not known. Use auto or one of {', '.join(DIALECTS)}.")
    if (info := catalog.find(model)) is None:
        raise InputError(
            f"model_variant: a server's model goes by its name, such as {catalog.LOCAL_V15.name}, not {model!r}."
        )
    calls = [partial(_ask, server) for server in servers]
    answers = dict(transport.run_all(calls, len(calls), partial(on_progress, Progress("connecting", 0, 1))))
    cards = [answer for answer in answers.values() if isinstance(answer, dict)]
    failures = [answer for answer in answers.values() if isinstance(answer, ServerError)]
    if not cards and (kind == "auto" or all(isinstance(failure, transport.Passing) for failure in failures)):
        raise ServerError(f"{failures[0]} Check url, and that the server has started. Behind a proxy, set server_kind.")
    dialect = DIALECTS[_kind(cards) if kind == "auto" else kind]
    warnings = [f"{failure} It will be tried again." for failure in failures if cards]
    for served in dict.fromkeys(str(card.get("id", "")) for card in cards):
        if (other := catalog.find(served.rstrip("/").rpartition("/")[2])) and other is not info:
            warnings.append(f"The server runs {other.label}, but model_variant is {info.label}. Make them the same.")
    if info.repository and info not in dialect.serves:
        warnings.append(f"{dialect.title} is not known to serve {info.label}.")
    return RemoteEngine(servers, dialect(info), concurrency, [without_key(warning) for warning in warnings])


async def _ask(server: Server, session: aiohttp.ClientSession) -> dict | ServerError:
    """The card of the server's model."""
    try:
        reply = await transport.send(server, "/v1/models", None, transport.SMALL_REPLY, session)
        return dict(json.loads(reply.body)["data"][0])
    except ServerError as failure:
        return failure
    except (ValueError, LookupError, TypeError):
        return ServerError(f"{server.url} does not list a model.")


def _kind(cards: list[dict]) -> str:
    owners = {str(card.get("owned_by")).lower().removesuffix("-omni") + "-omni" for card in cards}
    if len(owners) > 1 or not owners <= DIALECTS.keys():
        raise InputError(f"The servers do not all say that they are one of {', '.join(DIALECTS)}. Set server_kind.")
    return owners.pop()
