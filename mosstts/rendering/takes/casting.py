"""Which voice each role has, and the request that makes a segment in it."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ...core.types import FRAMES_PER_SECOND, Request, Voice
from ...engine.base import Engine
from ...engine.catalog import Ability
from ...text.names import name_key
from ...text.split import UNSPACED_STOPS
from .faults import step_limit
from .segments import Segment

GOOD_REFERENCE_FRAMES = 8 * FRAMES_PER_SECOND
AUDITIONS, CANDIDATES = 3, 12

Role = str | int


class Casting:
    def __init__(self, engine: Engine, base: Request, voices: Mapping[Role, Voice]) -> None:
        """`base` has the settings that all segments share, and any recording to continue."""
        self.voices = dict(voices)
        self._engine, self._base = engine, base
        self._clones = engine.info.can(Ability.CLONE)

    @property
    def can_hold(self) -> bool:
        return self._clones or self._engine.info.can(Ability.CONTINUE)

    def auditions(self, segments: Sequence[Segment]) -> dict[Role, list[Segment]]:
        """For each role that speaks in several takes and has no voice yet: the takes that may give it one."""
        by_role: dict[Role, list[Segment]] = {}
        for segment in segments:
            for role in dict.fromkeys(turn.role for turn in segment.turns):
                own = tuple(turn for turn in segment.turns if turn.role == role)
                by_role.setdefault(role, []).append(segment if own == segment.turns else Segment(own))
        enough = min(GOOD_REFERENCE_FRAMES, self._engine.info.segment_frames / 2)
        return {
            # A heading is too short to clone from, so the first take of a good length goes first.
            role: sorted(takes[:CANDIDATES], key=lambda take: -min(take.frames, enough))[:AUDITIONS]
            for role, takes in by_role.items()
            if role not in self.voices and len(takes) > 1 and self._base.prefix is None
        }

    def request(self, segment: Segment, is_first: bool) -> Request:
        """Without a seed of its own yet. `is_first` is true for the take that follows the user's recording."""
        base, turns = self._base, segment.turns
        request = replace(base, text=turns[0].text, frames=segment.target, seconds=None, verbatim=True)
        if base.task == "dialogue":
            script = "".join(
                f" {turn.text}" if n and turn.role == turns[n - 1].role else f"[S{turn.role}]{turn.text}"
                for n, turn in enumerate(turns)
            )
            return replace(request, text=script, voices=tuple(map(self.voices.get, range(1, base.speaker_count + 1))))
        voice = self.voices.get(turns[0].role)
        if base.prefix is not None and (is_first or not self._clones):
            return replace(request, voices=(voice,), exact_join=not is_first)
        voice = voice or base.prefix
        if voice is None or self._clones:
            return replace(request, voices=(voice and replace(voice, transcript=""),), prefix=None)
        joint = "" if voice.transcript[-1:] in UNSPACED_STOPS else " "
        prefix = replace(voice, transcript=voice.transcript + joint)
        return replace(request, voices=(), prefix=prefix, exact_join=True, frames=None)

    def seeded(self, request: Request, segment: Segment, occurrence: int) -> Request:
        """By its words and not by its place, so that an edit elsewhere does not change it."""
        role = name_key(str(segment.turns[0].role))
        return replace(request, seed=_mixed(self._base.seed, role, request.text, occurrence))

    def attempt(self, request: Request, segment: Segment, number: int) -> Request:
        limit = min(request.max_new_tokens, self._engine.extra_steps + step_limit(segment, number))
        return replace(request, seed=_mixed(request.seed, number), max_new_tokens=limit)


def _mixed(*ingredients: object) -> int:
    return int.from_bytes(hashlib.sha256("\n".join(map(str, ingredients)).encode()).digest()[:8], "little")
