"""Speaks planned segments from start to end. Texts, dialogues, scripts, dubs and books all come through here."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import ClassVar

from ..audio import silence
from ..audio.loudness import levelled, loudness
from ..audio.signal import conform, pad
from ..audio.stretch import faster
from ..core.cues import clock
from ..core.errors import GenerationError, InputError
from ..core.messages import Field, Message
from ..core.types import DEFAULT_REQUEST, LOUDNESS_RANGE, Audio, Request, Voice, from_request_frames
from ..engine.base import Engine
from ..engine.validation import TEXT_INPUTS, require_first_frame
from ..text.guessing import text_language
from ..text.languages import language_name
from ..text.numbers.speller import NumberSpeller
from ..text.spoken import Pronunciations
from .admission import admit_for_segments, admit_quote_voice, manner_notes, speaks_by_turns
from .options import DEFAULT_LUFS, Options, WriteAudio
from .report import Rendering
from .sentence_cues import sentence_cues
from .take_list import ListedTake, peaks_of
from .takes.archive import Wanted
from .takes.duration import fit_to_share
from .takes.planning import PACE_RANGE, Plan
from .takes.recorder import KeptTake, TakeRecorder
from .takes.segments import NARRATOR, QUOTES, Segment, Speaker
from .timeline import Timeline, require_memory

MAX_QUOTED_CHARS = 60
MAX_PREVIEW_PAUSE_SECONDS = 2.0

# Called for each segment with its speaker, its start in seconds and its audio.
OnSegment = Callable[[Speaker, float, Audio], None]


class Narration:
    """One admitted request, and the steps that render it: plan, record, and lay out on a timeline."""

    RECORDER: ClassVar[type[TakeRecorder]] = TakeRecorder

    def __init__(
        self, engine: Engine, request: Request, options: Options, cast: Mapping[Speaker, Voice] | None = None
    ) -> None:
        """Checks everything that can be checked without the model. `cast` adds to the request's own voices."""
        self.engine = engine
        self._options = options
        self._pronunciations = Pronunciations(options.pronunciations)
        # The user's own request is asked, because admission drops the language for a model without a language tag.
        language = text_language(request.text, language_name(request.language))
        self._numbers = NumberSpeller(options.numbers, language, engine.info.spells_numbers)
        self.request, warnings = admit_for_segments(request, engine.info, self._pronunciations, self._numbers)
        require_first_frame(request, engine.info, engine.extra_steps)
        self._by_turns = speaks_by_turns(request, engine.info)
        self._lufs = self._target_lufs()

        base = replace(self.request, task="speech") if self._by_turns else self.request
        voices = _voices_by_speaker(self.request)
        voices.update(cast or {})
        quote_voice, quote_warnings = admit_quote_voice(options.quote_voice, request, engine.info)
        self._with_quotes = quote_voice is not None
        if quote_voice is not None:
            voices[QUOTES] = quote_voice
        self._recorder = self.RECORDER(engine, base, voices, options, language)
        self.stats = self._recorder.stats
        self.stats.notes += manner_notes(self.request, engine.info)
        self.stats.warn(*engine.warnings, *warnings, *quote_warnings, *self._numbers.warnings(request.text))

    def new_plan(self) -> Plan:
        return Plan(
            self.engine, self.request, self._pronunciations, self._options.speed, self._with_quotes, self._numbers
        )

    def allow_retakes_in(self, unread_chapters: Iterable[Sequence[Segment]]) -> None:
        """A retake in one of these chapters, which this render leaves out, is not reported as gone."""
        self._recorder.unread_chapters = unread_chapters

    def new_timeline(self, write: WriteAudio | None = None) -> Timeline:
        return Timeline(self.engine.sample_rate, self.engine.channels, write)

    def plan_text(self) -> Plan:
        """The plan of the request's own text."""
        plan = self.new_plan()
        if self.request.task == "dialogue":
            plan.add_dialogue(self.request.text, merge_turns=not self._by_turns)
        else:
            plan.add(self.request.text)
        if self.request.target_frames and plan.segments:
            if any(segment.speed != 1 for segment in plan.segments):
                self.stats.warn(Message("{speed} and speed marks were ignored: the duration sets the pace."))
            self._check_pace(plan, from_request_frames(self.request.target_frames))
            plan.aim_at_total(self.request.target_frames)
        return plan

    def speak(self, plan: Plan, timeline: Timeline, on_segment: OnSegment | None = None, copies: int = 1) -> Rendering:
        """Renders one plan onto the timeline. `copies` is how many times the caller will hold its audio."""
        if self._options.plan_only:
            return self.preview([plan], [self._options.head_handle])
        if self._options.write is None:
            require_memory(plan.seconds, self.engine.sample_rate, self.engine.channels, copies)
        if plan.released_segments:
            self._keep_released_cuts(plan)
        with self.record([plan]) as takes:
            timeline.add_silence(self._options.head_handle)
            self.lay_out(plan, takes, timeline, on_segment)
        timeline.add_silence(self._options.tail_handle)
        return self.result(timeline)

    def preview(self, plans: Sequence[Plan], starts: Sequence[float]) -> Rendering:
        """What `plan_only` gives for plans that start at those times of one render. The model is not touched."""
        wanted = iter(self._recorder.review(self._segments_of(plans)))
        listed = [take for plan, start in zip(plans, starts, strict=True) for take in _expected(plan, wanted, start)]
        left_out = [piece for plan in plans for piece in plan.left_out]
        return self.stats.plan(self.engine, listed, max(take.end for take in listed), left_out)

    def preview_each(self, plans: Sequence[Plan]) -> Iterator[Rendering]:
        """A preview of each plan, where each is an audio file of its own, as a book's chapters are."""
        wanted = iter(self._recorder.review(self._segments_of(plans)))
        for plan in plans:
            yield self.stats.plan(self.engine, list(_expected(plan, wanted, 0.0)), plan.seconds, plan.left_out)

    @contextmanager
    def record(self, plans: Sequence[Plan], opening: Sequence[Segment] = ()) -> Iterator[Iterator[KeptTake]]:
        """Gives the chosen take of each segment of the plans, in order. An error in the block stops the engine."""
        with closing(self._recorder.record(self._segments_of(plans), opening)) as takes:
            yield takes
            # The recorder is still paused at its last take. This lets it, and the engine's call, run to the end.
            next(takes, None)

    def lay_out(
        self, plan: Plan, takes: Iterator[KeptTake], timeline: Timeline, on_segment: OnSegment | None = None
    ) -> None:
        """Puts the plan's takes, which are the next ones in `takes`, on the timeline with their pauses and cues."""
        timeline.add_silence(plan.opening_pause)
        for segment in plan.segments:
            take = next(takes)
            fit = fit_to_share(segment, take.asked_frames, plan.free_pause_after(segment))
            audio = self.finish_take(segment, take, timeline.seconds, segment.speed * fit.speed)
            if audio.seconds:
                if on_segment is not None:
                    on_segment(segment.speaker, timeline.seconds, audio)
                add_with_cues(timeline, plan, segment, audio)
            timeline.add_silence(plan.pause_after(segment) + fit.extra_pause)
        self.require_sound(timeline)

    def finish_take(self, segment: Segment, take: KeptTake, start_seconds: float, speed: float = 1.0) -> Audio:
        """The take from its first sound to its last, at the render's loudness. It is listed, and a doubt reported."""
        audio = silence.trimmed(take.result.audio)
        if audio.seconds and speed != 1:
            audio = faster(audio, speed)
        self.list_take(segment, take, start_seconds, audio)
        if not audio.seconds:
            return audio
        audio = Audio(levelled(audio.samples, audio.rate, self._lufs), audio.rate)
        if self._options.on_finished is not None:
            self._options.on_finished(pad(audio, 0, min(segment.pause, MAX_PREVIEW_PAUSE_SECONDS)))
        return audio

    def list_take(self, segment: Segment, take: KeptTake, start_seconds: float, audio: Audio) -> None:
        """Adds a take to the list of takes, and reports its doubt."""
        if take.result.fault:
            self.stats.doubt(_doubt(segment, take, start_seconds))
        self.stats.segments.append(_listed(segment, take, start_seconds, audio))

    def require_sound(self, timeline: Timeline) -> None:
        """Fails a render in which every take was empty."""
        if any(cue.end > cue.start for cue in timeline.cues):
            return
        advice = "another seed, or check the text and the reference"
        if self.request.max_new_tokens < DEFAULT_REQUEST.max_new_tokens:
            template = "The model gave no audio. Raise {max_new_tokens}, try {advice}."
            raise GenerationError(Message(template, advice=advice))
        raise GenerationError(f"The model gave no audio. Try {advice}.")

    def result(self, timeline: Timeline) -> Rendering:
        return self.stats.rendering(self.engine, "auto", self.request.seed, timeline)

    def _keep_released_cuts(self, plan: Plan) -> None:
        """A dialogue that version 0.1.0 began is cut as it was then, so that its takes are found."""
        self.stats.announce_warnings(self._options.on_progress)
        if self._recorder.was_begun_by_first_release(plan.released_segments):
            plan.segments = plan.released_segments

    def _segments_of(self, plans: Sequence[Plan]) -> list[Segment]:
        segments = [segment for plan in plans for segment in plan.segments]
        if not segments:
            field = Field(TEXT_INPUTS[self.request.task])
            raise InputError(Message("{field} has no words. Type the words to speak.", field=field))
        if self._with_quotes and not any(segment.speaker == QUOTES for segment in segments):
            self.stats.warn(Message("{quote_voice} was not used: the text has no quoted speech."))
        return segments

    def _target_lufs(self) -> float:
        """The `loudness` option, or else the level of the recording that is continued, or else the default."""
        if self._options.loudness is not None:
            return self._options.loudness
        if self.request.prefix is None:
            return DEFAULT_LUFS
        prefix = conform(self.request.prefix.audio, self.engine.sample_rate, self.engine.channels)
        lowest, highest = LOUDNESS_RANGE
        return max(lowest, min(loudness(prefix.samples, prefix.rate), highest))

    def _check_pace(self, plan: Plan, target_seconds: float) -> None:
        shortest, longest = PACE_RANGE
        if not shortest <= target_seconds / plan.seconds <= longest:
            self.stats.warn(
                f"The text should take about {plan.seconds:.0f} s, so a duration of {target_seconds:.0f} s may "
                "garble it. Stay within half to 1.5 times that."
            )


def _voices_by_speaker(request: Request) -> dict[Speaker, Voice]:
    voices: dict[Speaker, Voice] = {}
    for number, voice in enumerate(request.voices, 1):
        if voice is not None:
            speaker = number if request.task == "dialogue" else NARRATOR
            voices[speaker] = voice
    return voices


def add_with_cues(timeline: Timeline, plan: Plan, segment: Segment, audio: Audio) -> None:
    # Subtitles show a character's name, but not a dialogue's speaker number.
    name = segment.speaker if isinstance(segment.speaker, str) and segment.speaker != QUOTES else ""
    for cue in sentence_cues(segment, audio, timeline.seconds, plan.expected_seconds):
        timeline.cues.append(replace(cue, speaker=name))
    timeline.add(audio)


def _expected(plan: Plan, wanted_takes: Iterator[Wanted], start: float) -> Iterator[ListedTake]:
    """Lists the plan's segments, which are the next ones in `wanted_takes`, with the text that the model would read."""
    start += plan.opening_pause
    for segment in plan.segments:
        wanted = next(wanted_takes)
        end = start + segment.aimed_seconds / segment.speed
        chapter = segment.chapter.number if segment.chapter else None
        yield ListedTake(
            wanted.identity.id, chapter, segment.speaker_label, start, end, segment.text, wanted.number, ""
        )
        start = end + plan.pause_after(segment)


def _listed(segment: Segment, take: KeptTake, start: float, audio: Audio) -> ListedTake:
    end = start + audio.seconds
    chapter = segment.chapter.number if segment.chapter else None
    doubt = str(take.result.fault)
    return ListedTake(
        take.id,
        chapter,
        segment.speaker_label,
        start,
        end,
        segment.words,
        take.number,
        doubt,
        take.stored,
        peaks_of(audio),
    )


def _doubt(segment: Segment, kept: KeptTake, start_seconds: float) -> Message:
    take = kept.result
    words = segment.words
    if len(words) > MAX_QUOTED_CHARS:
        words = f"{words[: MAX_QUOTED_CHARS - 3]}..."
    attempts = f"in the best of {take.attempts} takes" if take.attempts > 1 else "in its only take"
    remedy = f"Reword it, or retake it: its id is {kept.id}."
    if Message.of(take.fault).field == "max_new_tokens":
        remedy = Message("Raise {max_new_tokens}.")
    template = "At {time}, “{words}” {fault}, {attempts}. {remedy}"
    start = clock(start_seconds)
    return Message(template, time=start, words=words, fault=take.fault, attempts=attempts, remedy=remedy)
