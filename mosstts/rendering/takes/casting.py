"""Which voice each speaker has, and the request that makes a segment in that voice.

These requests derive from an admitted one, so no engine checks them again. They are right by construction.
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ...core.errors import InputError
from ...core.messages import Message
from ...core.types import Request, Voice
from ...engine.adapting import recommend_model
from ...engine.base import Engine
from ...engine.model_info import Ability
from ...engine.references import no_voice_error
from ...engine.text_warnings import text_warnings
from ...text.language_signs import language_of_piece
from ...text.names import name_key
from ...text.split import UNSPACED_STOPS
from .anchors import anchors, best_segments
from .faults import runaway_seconds
from .planning import max_segment_frames
from .retakes import FIRST_TAKE
from .segments import NARRATOR, Segment, Speaker

MAX_LISTED_SPEAKERS = 8


class Casting:
    def __init__(
        self, engine: Engine, base: Request, voices: Mapping[Speaker, Voice], has_named_language: bool
    ) -> None:
        """`base` has the settings that all segments share, and any recording to continue."""
        self.is_dialogue = base.task == "dialogue"  # a take then has tags, and every speaker's voice
        # A book's first segments. They set a made-up voice whichever chapters are read.
        self.opening: Sequence[Segment] = ()
        self.follows_first_release = False  # the render goes on with the stored takes of version 0.1.0
        self._engine = engine
        self._model = engine.info
        self._base = base
        self._voices = dict(voices)
        self._has_named_language = has_named_language

    def require_voices(self, segments: Sequence[Segment]) -> None:
        """Refuses a speaker without a voice, on a model that can make none up."""
        voiceless = self._voiceless(segments)
        if not self._model.needs_reference or not voiceless:
            return
        if list(voiceless) == [NARRATOR]:
            raise no_voice_error(self._model)
        remedy = "a reference" if isinstance(segments[0].speaker, int) else "a voice in the cast or the library"
        raise InputError(f"{self._model.label} has no voice of its own. Give {remedy} to {_listed(voiceless)}.")

    def warnings(self, segments: Sequence[Segment]) -> list[str]:
        """Names the voices that the model will not keep in these segments, and the letters that it cannot read."""
        warnings = self._language_warnings(segments) if self._model.needs_language else []
        if not self._keeps_held_voice() and self._candidates(segments):
            advice = recommend_model("dialogue" if self.is_dialogue else "speech")
            warnings.append(f"{self._model.label} cannot hold a voice, so it may change between segments. {advice}")
        voiceless = self._voiceless(segments)
        if self._model.has_own_voice and len(voiceless) > 1:
            warnings.append(
                f"{_listed(voiceless)} share the one built-in voice of {self._model.label}. Give them voices."
            )
        first_voice = self._voices.get(segments[0].speaker)
        if first_voice and self._base.prefix and not self._model.can(Ability.CLONE_AND_CONTINUE):
            template = "{voice} was ignored at the start: {model} takes the voice of the recording that it continues."
            warnings.append(Message(template, voice=first_voice.name, model=self._model.label))
        return warnings

    def auditions(self, segments: Sequence[Segment]) -> dict[Speaker, list[Segment]]:
        """For each speaker who needs a voice, the segments whose takes may become it, the most promising first."""
        if not self._model.can(Ability.CLONE) and not self._model.can(Ability.CONTINUE):
            return {}
        if self.follows_first_release:
            return self.released_auditions(segments)
        in_opening = set(self.opening)
        candidates = self._candidates([*self.opening, *(each for each in segments if each not in in_opening)])
        max_frames = max_segment_frames(self._engine, self._base)
        return {speaker: anchors(own, self._model, max_frames) for speaker, own in candidates.items()}

    def released_auditions(self, segments: Sequence[Segment]) -> dict[Speaker, list[Segment]]:
        """The auditions that version 0.1.0 held."""
        return {speaker: best_segments(own, self._model) for speaker, own in self._candidates(segments).items()}

    def hold_voice(self, speaker: Speaker, voice: Voice) -> None:
        """Makes a take of the speaker the reference for that speaker's other segments."""
        # With a transcript, a dialogue's reference would be continued as well as cloned.
        self._voices[speaker] = replace(voice, transcript="") if self.is_dialogue else voice

    def request(self, segment: Segment, occurrence: int, is_first: bool, take: int = FIRST_TAKE) -> Request:
        """The request that a segment's take is stored under, and from which each of its attempts derives.

        `occurrence` counts the earlier segments with the same words. `is_first` is true for the render's first segment.
        """
        text = segment.passages[0].text
        request = replace(self._base, text=text, frames=segment.target_frames, seconds=None, verbatim=True)
        request = replace(request, language=self._language_of(segment))
        if self.is_dialogue:
            request = self._as_dialogue(request, segment)
        else:
            request = self._in_voice(request, self._voices.get(segment.speaker), is_first)
        # The seed follows the words and not their position, so that an edit elsewhere does not change it.
        seed = _derive_seed(self._base.seed, name_key(str(segment.speaker)), request.text, occurrence)
        if take != FIRST_TAKE:
            seed = _derive_seed(seed, "take", take)
        return replace(request, seed=seed)

    def attempt(self, request: Request, segment: Segment, attempt: int) -> Request:
        """What the engine gets for one attempt at a segment: a seed of its own, and a limit that stops a runaway."""
        runaway_steps = self._engine.extra_steps + round(runaway_seconds(segment, attempt) * self._model.frame_rate)
        max_new_tokens = min(request.max_new_tokens, runaway_steps)
        request = replace(request, seed=_derive_seed(request.seed, attempt), max_new_tokens=max_new_tokens)
        return self._without_unusable_inputs(request)

    def _language_of(self, segment: Segment) -> str | None:
        usual = self._base.language
        if usual is None or self._has_named_language or not self._model.needs_language:
            return usual
        return language_of_piece(segment.text, usual)

    def _language_warnings(self, segments: Sequence[Segment]) -> list[str]:
        """Which segments get another language than the rest, and what the model would lose of each language."""
        texts: dict[str | None, list[str]] = {}
        for segment in segments:
            texts.setdefault(self._language_of(segment), []).append(segment.text)
        warnings = [each for name, own in texts.items() for each in text_warnings(self._model, " ".join(own), name)]
        if others := [f"{len(own)} as {name}" for name, own in texts.items() if name != self._base.language]:
            template = "Of the {count} segments, {model} reads {others}. Set {language} to read all in one language."
            warnings.append(Message(template, count=len(segments), model=self._model.label, others=", ".join(others)))
        return warnings

    def _voiceless(self, segments: Sequence[Segment]) -> dict[Speaker, str]:
        """The speakers who have no voice, with their labels."""
        return {each.speaker: each.speaker_label for each in segments if each.speaker not in self._voices}

    def _keeps_held_voice(self) -> bool:
        if self._model.can(Ability.CLONE):
            return True
        return self._model.can(Ability.CONTINUE) and not self.is_dialogue

    def _candidates(self, segments: Sequence[Segment]) -> dict[Speaker, list[Segment]]:
        """What each speaker says, for those who speak in several segments and have no voice."""
        if self._base.prefix is not None or self._model.has_own_voice or self._model.needs_reference:
            return {}
        by_speaker: dict[Speaker, list[Segment]] = {}
        for segment in segments:
            speakers = dict.fromkeys(passage.speaker for passage in segment.passages)
            for speaker in speakers:
                by_speaker.setdefault(speaker, []).append(_part_of_speaker(segment, speaker))
        return {speaker: own for speaker, own in by_speaker.items() if speaker not in self._voices and len(own) > 1}

    def _as_dialogue(self, request: Request, segment: Segment) -> Request:
        speakers = range(1, self._base.speaker_count + 1)
        return replace(request, text=_tagged_script(segment), voices=tuple(map(self._voices.get, speakers)))

    def _in_voice(self, request: Request, voice: Voice | None, is_first: bool) -> Request:
        """The request with the speaker's voice, which the model clones if it can and otherwise continues."""
        can_clone = self._model.can(Ability.CLONE)
        prefix = self._base.prefix
        if prefix is not None and (is_first or not can_clone):
            return replace(request, voices=(voice,), exact_join=not is_first)
        voice = voice or prefix
        if voice is None:
            return replace(request, voices=(None,))
        if can_clone:
            uses_transcript = self._model.can(Ability.TRANSCRIPT) and not request.instruction
            transcript = voice.transcript if uses_transcript else ""
            return replace(request, voices=(replace(voice, transcript=transcript),), prefix=None)
        if voice.transcript[-1:] not in UNSPACED_STOPS:
            voice = replace(voice, transcript=voice.transcript + " ")
        return replace(request, voices=(), prefix=voice, exact_join=True, frames=None)

    def _without_unusable_inputs(self, request: Request) -> Request:
        """Leaves out what the model cannot take. It stays in the segment's own request, whose key must not change."""
        can_use_voices = self._model.can(Ability.CLONE)
        if request.prefix is not None:
            request = replace(request, frames=None)
            can_use_voices = self._model.can(Ability.CLONE_AND_CONTINUE)
        if can_use_voices:
            return request
        return replace(request, voices=(None,) * len(request.voices))


def _listed(labels: Mapping[Speaker, str]) -> str:
    names = list(labels.values())
    more = f" and {len(names) - MAX_LISTED_SPEAKERS:,} more" if len(names) > MAX_LISTED_SPEAKERS else ""
    return ", ".join(names[:MAX_LISTED_SPEAKERS]) + more


def _part_of_speaker(segment: Segment, speaker: Speaker) -> Segment:
    """The segment itself if nobody else speaks in it, or else a new one of the speaker's passages."""
    passages = tuple(passage for passage in segment.passages if passage.speaker == speaker)
    if passages == segment.passages:
        return segment
    return Segment(passages, segment.frame_rate)


def _tagged_script(segment: Segment) -> str:
    """The segment's text, with a tag wherever the speaker changes."""
    script = ""
    speaker = None
    for passage in segment.passages:
        script += " " if passage.speaker == speaker else f"[S{passage.speaker}]"
        script += passage.text
        speaker = passage.speaker
    return script


def _derive_seed(*parts: object) -> int:
    """A 64-bit seed that depends on every part."""
    digest = hashlib.sha256("\n".join(map(str, parts)).encode()).digest()
    return int.from_bytes(digest[:8], "little")
