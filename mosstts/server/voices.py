"""The voices that a request may name: those in the library, and OpenAI's."""

import asyncio
import functools
import zlib
from dataclasses import replace
from pathlib import Path

import torch

from ..core.errors import InputError
from ..core.storage import writing
from ..core.types import Audio, Request, Voice
from ..engine.base import Engine
from ..engine.model_info import Ability
from ..rendering.options import Options
from ..rendering.streaming.speech import live_speech
from ..text.names import name_key
from ..voices.files import read_voice, write_voice
from ..voices.library import MAX_LISTED_NAMES, SUFFIX, VoiceLibrary
from .errors import ApiError, log
from .worker import Worker

# The descriptions are our own, for a model that follows one. No voice is meant to sound like OpenAI's.
STOCK_VOICES = {
    "alloy": "A clear, even female voice.",
    "ash": "A warm, low male voice.",
    "ballad": "A soft, melodic male voice.",
    "cedar": "A steady, mature male voice.",
    "coral": "A bright, friendly female voice.",
    "echo": "A calm, smooth male voice.",
    "fable": "A lively, storytelling male voice.",
    "marin": "A fresh, natural female voice.",
    "nova": "A young, energetic female voice.",
    "onyx": "A deep, serious male voice.",
    "sage": "A gentle, thoughtful female voice.",
    "shimmer": "A light, airy female voice.",
    "verse": "An expressive, young male voice.",
}
STOCK_FOLDER = "stock"  # in the library's folder, with a folder for each model
PASSAGE = (
    "The morning train was late again, so we walked along the river instead, "
    "and talked about everything that we still wanted to see this year."
)
PASSAGE_WORDS = 8  # for a model that knows only a few
MAX_AUDITIONS = 3
MAX_OPEN_VOICES = 32


class Voices:
    """A stock voice is the model's own take of a passage. It is stored, so that it stays the same for good."""

    def __init__(self, engine: Engine, worker: Worker, library: VoiceLibrary) -> None:
        self._engine = engine
        self._worker = worker
        self._library = library
        self._stock_folder = library.folder / STOCK_FOLDER / engine.info.name
        self._stock: dict[str, asyncio.Task[Voice]] = {}

    def names(self) -> list[str]:
        own = self._library.names()
        if self._engine.info.needs_reference:
            return own
        taken = set(map(name_key, own))
        return [*own, *(name for name in STOCK_VOICES if name not in taken)]

    async def find(self, name: str) -> Voice | None:
        """The name is only ever compared with known names. None: the model has its own voice, or can keep none."""
        voice = await asyncio.to_thread(self._from_library, name)
        if voice is not None:
            return voice
        info = self._engine.info
        if info.needs_reference:
            known = ", ".join(self.names()[:MAX_LISTED_NAMES])
            advice = f"Use one of: {known}." if known else "Save one on the server with `mosstts voices`."
            message = f"The library has no voice {name!r}, and {info.label} has none of its own. {advice}"
            raise ApiError(400, message, "voice", "invalid_value")
        stock_name = name_key(name)
        if stock_name not in STOCK_VOICES:
            known = ", ".join(self.names()[: MAX_LISTED_NAMES + len(STOCK_VOICES)])
            raise ApiError(400, f"There is no voice {name!r}. Use one of: {known}.", "voice", "invalid_value")
        if info.has_own_voice or not (info.can(Ability.CLONE) or info.can(Ability.CONTINUE)):
            return None
        if stock_name not in self._stock:
            self._stock[stock_name] = asyncio.create_task(self._stock_voice(stock_name))
        # Others may wait for the same voice, so a client that leaves does not cancel it.
        return await asyncio.shield(self._stock[stock_name])

    def _from_library(self, name: str) -> Voice | None:
        path = self._library.path(name)
        if path is None:
            return None
        try:
            status = path.stat()
            return _read_once(path, status.st_mtime_ns, status.st_size)
        except (OSError, InputError) as error:
            log.error("%s", error)  # the client is not told the server's paths
            raise ApiError(500, f"The voice {name!r} cannot be read. Save it again on the server.", "voice") from None

    async def _stock_voice(self, name: str) -> Voice:
        path = self._stock_folder / f"{name}{SUFFIX}"
        try:
            return await asyncio.to_thread(read_voice, path)
        except InputError:  # it is missing or damaged
            pass
        try:
            voice = await self._audition(name)
        except BaseException:
            del self._stock[name]  # the next request tries again
            raise
        await asyncio.to_thread(_keep, voice, path)
        return voice

    async def _audition(self, name: str) -> Voice:
        """The first take without a doubt, or else the last."""
        info = self._engine.info
        request = Request(passage(self._engine))
        if info.can(Ability.INSTRUCTION):
            request = replace(request, instruction=STOCK_VOICES[name])
        for attempt in range(MAX_AUDITIONS):
            seed = zlib.crc32(name.encode()) + attempt
            audio, is_doubtful = await self._speak(replace(request, seed=seed))
            if not is_doubtful:
                break
        return Voice(audio, request.text, f"The voice {name}")

    async def _speak(self, request: Request) -> tuple[Audio, bool]:
        options = Options(on_progress=self._worker.check)
        with self._worker.running(lambda batch: live_speech(self._engine, request, options).pieces(batch)) as ticket:
            samples = torch.cat([piece.samples async for piece in ticket.pieces()], 1)
        is_doubtful = any(take.doubt for take in ticket.result.segments)
        return Audio(samples, self._engine.sample_rate), is_doubtful


def passage(engine: Engine) -> str:
    """Some words that the model can say."""
    vocabulary = engine.info.vocabulary
    if vocabulary is None:
        return PASSAGE
    return " ".join(sorted(vocabulary)[:PASSAGE_WORDS]).capitalize() + "."


@functools.lru_cache(MAX_OPEN_VOICES)
def _read_once(path: Path, modified: int, size: int) -> Voice:
    """The same object for as long as the file is unchanged, because the engine remembers a recording by identity."""
    return read_voice(path)


def _keep(voice: Voice, path: Path) -> None:
    try:
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
        write_voice(voice, path)
    except InputError as error:
        log.warning("%s Until then, the voice lasts only as long as this server.", error)
