"""Asks the servers what kind they are and which model they serve."""

import json
from dataclasses import dataclass
from functools import partial

import aiohttp

from ...core.errors import InputError, ServerError
from ...core.messages import Message
from ...core.types import OnProgress, Progress
from ...engine import catalog
from ...engine.model_info import ModelInfo
from . import transport
from .concurrency import run_all
from .dialects import DIALECTS
from .servers import Server


@dataclass(frozen=True)
class ModelCard:
    """The first entry in a server's answer to /v1/models."""

    id: str
    owned_by: str
    root: str  # the repository or folder behind `id`, which may be an alias

    @property
    def served(self) -> str:
        """What is served, as exactly as the server says it."""
        return self.root or self.id

    @property
    def kind(self) -> str:
        """The server's kind as `DIALECTS` spells it. A server may leave out the "-omni"."""
        owner = self.owned_by.lower()
        return owner if owner in DIALECTS else f"{owner.removesuffix('-omni')}-omni"

    @property
    def model(self) -> ModelInfo | None:
        """The model, if the repository or folder that the server was started with has a known name."""
        return catalog.find(self.served.rstrip("/").rpartition("/")[2])


@dataclass(frozen=True)
class Discovery:
    kind: str
    models: list[ModelInfo]  # the known ones among those that are served
    warnings: list[str]
    served: tuple[str, ...] = ()  # all that is served, in order. Empty where a proxy hides it


def discover(servers: list[Server], kind: str, on_progress: OnProgress) -> Discovery:
    """Ask all servers at once. One answer is enough, and a `kind` other than "auto" wins over the answers."""
    calls = [partial(_ask, server) for server in servers]
    report = partial(on_progress, Progress("connecting", 0, 1))
    cards: list[ModelCard] = []
    failures: list[ServerError] = []
    for _, answer in run_all(calls, len(calls), report):
        if isinstance(answer, ModelCard):
            cards.append(answer)
        else:
            failures.append(answer)
    if not cards:
        _require_usable_without_cards(kind, failures)
        return Discovery(kind, [], [])
    if kind == "auto":
        kind = _common_kind(cards)
    models = {card.model.name: card.model for card in cards if card.model}
    warnings: list[str] = [Message("{failure} It will be tried again.", failure=error.message) for error in failures]
    return Discovery(kind, list(models.values()), warnings, tuple(sorted({card.served for card in cards})))


async def confirm(served: tuple[str, ...], server: Server, session: aiohttp.ClientSession) -> None:
    """Refuse a server that has come back with another model, whose takes would be stored as those of `served`."""
    if not served or server.serves in served:
        return
    answer = await _ask(server, session)
    if isinstance(answer, transport.TransientError):
        raise answer
    if isinstance(answer, ModelCard) and answer.served not in served:
        raise ServerError(
            f"{server.url} now serves {transport.plain_line(answer.served)}, and not the model that this render "
            "began with. Start the right model there, and run again."
        )


async def _ask(server: Server, session: aiohttp.ClientSession) -> ModelCard | ServerError:
    server.serves = None
    try:
        reply = await transport.list_models(server, session)
        listed = json.loads(reply.body)["data"][0]
        card = ModelCard(str(listed.get("id", "")), str(listed.get("owned_by")), str(listed.get("root") or ""))
    except ServerError as failure:
        return failure
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return ServerError(f"{server.url} does not list a model.")
    server.serves = card.served
    return card


def _require_usable_without_cards(kind: str, failures: list[ServerError]) -> None:
    """A proxy may hide /v1/models. That is no obstacle if the user named the kind, and something did answer."""
    all_are_down = all(isinstance(failure, transport.TransientError) for failure in failures)
    if kind == "auto" or all_are_down:
        raise ServerError(
            Message(
                "{failure} Check {url}, and that the server has started. Behind a proxy, set {server_kind}.",
                failure=failures[0].message,
            )
        )


def _common_kind(cards: list[ModelCard]) -> str:
    kinds = {card.kind for card in cards}
    if len(kinds) > 1 or not kinds <= DIALECTS.keys():
        raise InputError(
            Message(
                "The servers do not all say that they are one of {kinds}. Set {server_kind}.", kinds=", ".join(DIALECTS)
            )
        )
    return kinds.pop()
