"""MOSS-TTS Save Audio and Save Subtitles."""

from pathlib import Path
from typing import Any

from ..mosstts import Audio, InputError
from ..mosstts.audio.delivery import FILE_FORMATS, Delivery
from ..mosstts.core.cues import clock, delayed_srt, to_srt
from ..mosstts.core.filenames import safe_title
from ..mosstts.core.messages import Message
from ..mosstts.core.storage import write_text
from ..mosstts.core.types import OnProgress
from ..utils import backend, canvas, outputs
from ..utils.audio_utils import ComfyAudio, named_clips
from ..utils.constants import AUTO, CATEGORY
from . import delivery, widgets

PREFIX_TOOLTIP = "The file's name, after any folders. A number is added, so that nothing is replaced."
# How a subtitle file begins, for the kinds that Load Text passes on as they are.
SUBTITLE_SIGNATURES = {"WEBVTT": ".vtt", "[Script Info]": ".ass"}


class MossTTSSaveAudio:
    DESCRIPTION = "Saves audio as a tagged podcast or audiobook file, with its subtitles and each character's track."
    CATEGORY = CATEGORY
    FUNCTION = "save"
    OUTPUT_NODE = True
    INPUT_IS_LIST = True  # so that all tracks arrive in one call, with their mix
    RETURN_TYPES = ()
    RETURN_NAMES = ()

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        return {
            "required": {
                "audio": widgets.socket("AUDIO", "From any node. Each clip of a batch or a list becomes a file."),
                "filename_prefix": widgets.line(PREFIX_TOOLTIP, default="audio/speech"),
                "format": widgets.choice(FILE_FORMATS, "Shops and podcast hosts take mp3."),
            },
            "optional": {
                "tracks": widgets.socket("AUDIO", "Script's tracks. Each is saved under its character's name."),
                "subtitles": widgets.linked_text("Saved beside the audio, under the same name."),
                **delivery.inputs(),
            },
            "hidden": widgets.HIDDEN,
        }

    @classmethod
    def VALIDATE_INPUTS(cls, bitrate: Any = AUTO, sample_rate: Any = AUTO) -> bool:
        """Replaces ComfyUI's check of these menus, so that API graphs can send numbers. The run checks them."""
        return True

    def save(
        self,
        audio: list[ComfyAudio],
        tracks: list[ComfyAudio] | None = None,
        subtitles: list[str] | None = None,
        **lists: list[Any],
    ) -> dict[str, Any]:
        warnings: list[str] = []
        inputs = {name: values[0] for name, values in lists.items() if values}
        suffix = f".{inputs['format']}"
        settings = delivery.take_delivery(inputs, warnings)
        warnings += settings.check(suffix)
        clips = named_clips(audio, "audio")
        track_clips = named_clips(tracks, "tracks") if tracks else []
        texts = subtitles or [""] * len(clips)
        _require_matching(clips, track_clips, texts)

        files = _SavedFiles(settings, warnings)
        with backend.NodeProgress(inputs.get("node_id"), warnings) as on_progress:
            for (name, clip), text in zip(clips, texts, strict=True):
                path = outputs.new_file(inputs["filename_prefix"], safe_title(name), suffix)
                files.save(path, clip, track_clips, text, on_progress)
        result = canvas.node_result((), warnings, "\n".join(files.lines))
        result["ui"] |= outputs.listing(files.paths)
        return result


class _SavedFiles:
    """Saves clips, and notes each file for the report."""

    def __init__(self, settings: Delivery, warnings: list[str]) -> None:
        self.paths: list[Path] = []
        self.lines: list[str] = []
        self._settings = settings
        self._warnings = warnings

    def save(
        self, path: Path, mix: Audio, tracks: list[tuple[str, Audio]], subtitles: str, on_progress: OnProgress
    ) -> None:
        from ..mosstts.audio.saving import Saver

        def track_path(number: int, name: str) -> Path:
            return path.with_stem(f"{path.stem}_{number} {safe_title(name)}".rstrip())

        with Saver(path, self._settings, on_progress=on_progress, track_path=track_path) as saver:
            saver.write(mix)
            for name, track in zip(_distinct_names(tracks), (track for _, track in tracks), strict=True):
                saver.write_track(name, track)
        saved = saver.saved
        self._warnings += saved.warnings
        self._note(path, ", ".join(filter(None, [clock(saved.seconds), saved.levels])))
        for track_file in saved.tracks:
            self._note(track_file)
        if subtitles.strip():
            text = _delayed_subtitles(subtitles, saved.delay)
            write_text(path.with_suffix(_subtitle_suffix(text)), text)
            self._note(path.with_suffix(_subtitle_suffix(text)))

    def _note(self, path: Path, facts: str = "") -> None:
        self.paths.append(path)
        self.lines.append(": ".join(filter(None, [f"Wrote {outputs.shown(path)}", facts])))


class MossTTSSaveSubtitles:
    DESCRIPTION = "Saves subtitles as an SRT file in ComfyUI's output folder."
    CATEGORY = CATEGORY
    FUNCTION = "save"
    OUTPUT_NODE = True
    RETURN_TYPES = ()
    RETURN_NAMES = ()

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        return {
            "required": {
                "subtitles": widgets.linked_text("From any speech node, or from Transcribe."),
                "filename_prefix": widgets.line(PREFIX_TOOLTIP, default="subtitles/speech"),
            }
        }

    def save(self, subtitles: str, filename_prefix: str) -> dict[str, Any]:
        if not subtitles.strip():
            raise InputError(Message("{subtitles} is empty. Connect the subtitles output of a node that has words."))
        path = outputs.new_file(filename_prefix, "", _subtitle_suffix(subtitles))
        write_text(path, subtitles)
        result = canvas.node_result((), (), f"Wrote {outputs.shown(path)}")
        result["ui"] |= outputs.listing([path])
        return result


def _require_matching(clips: list[tuple[str, Audio]], tracks: list[tuple[str, Audio]], subtitles: list[str]) -> None:
    """Tracks belong to one mix, and subtitles to one clip each."""
    if tracks and len(clips) > 1:
        raise InputError(Message("{tracks} belong to one mix, but {audio} has {count} clips.", count=len(clips)))
    if len(subtitles) != len(clips):
        template = "{subtitles} do not match the {count} clips of {audio}. Save them with Save Subtitles."
        raise InputError(Message(template, count=len(clips)))
    if any(track.rate != clips[0][1].rate for _, track in tracks):
        raise InputError(Message("{tracks} have another sample rate than {audio}. Connect both to the same Script."))


def _distinct_names(tracks: list[tuple[str, Audio]]) -> list[str]:
    """A track loses its character's name on its way through another pack's node, and is then known by its number."""
    names: list[str] = []
    for number, (name, _) in enumerate(tracks, 1):
        names.append(name if name and name not in names else f"Track {number}")
    return names


def _delayed_subtitles(subtitles: str, seconds: float) -> str:
    """Subtitles of another kind become SRT if their times have to move."""
    from ..mosstts.documents.subtitles import read_subtitles

    if not seconds:
        return subtitles
    is_srt = _subtitle_suffix(subtitles) == ".srt"
    return delayed_srt(subtitles if is_srt else to_srt(read_subtitles(subtitles)), seconds)


def _subtitle_suffix(subtitles: str) -> str:
    start = subtitles.lstrip("\ufeff \r\n")
    return next((suffix for signature, suffix in SUBTITLE_SIGNATURES.items() if start.startswith(signature)), ".srt")
