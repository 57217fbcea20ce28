"""speak subtitles at their times"""

from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path

from ...core.errors import InputError
from ...core.types import DEFAULT_DUCK_DB, DUB_PACES, Request
from .flags import VOICE_HELP, add_cast, add_manner, add_output, add_reading, add_speaking, add_voice
from .status import StatusLine

MEDIA_SUFFIXES = (
    ".mp4",
    ".m4v",
    ".mov",
    ".mkv",
    ".webm",
    ".avi",
    ".ts",
    ".wav",
    ".flac",
    ".mp3",
    ".m4a",
    ".ogg",
    ".opus",
)


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="SRT, VTT or ASS")
    add_reading(parser)
    add_output(parser, "dub.wav", "audio such as .wav or .mp3, or a video: .mp4, .mov or .mkv")
    add_voice(parser, f"for everyone who is not in the cast: {VOICE_HELP}")
    add_cast(parser)
    parser.add_argument("--background", type=Path, help="audio or video whose sound is ducked under the speech")
    video_help = "its picture is copied into a video output, and its sound is the background unless another is named"
    parser.add_argument("--video", type=Path, help=video_help)
    parser.add_argument("--mute-video", action="store_true", help="drop the video's own sound")
    pace_help = "natural, or fill to stretch each line to its cue (%(default)s)"
    parser.add_argument("--pace", default=DUB_PACES[0], help=pace_help)
    duck_help = "how far the background goes down under the speech (%(default)g)"
    parser.add_argument("--duck", type=float, default=DEFAULT_DUCK_DB, metavar="DB", help=duck_help)
    add_manner(parser)
    add_speaking(parser)


def run(flags: Namespace, status: StatusLine) -> None:
    from ...audio.reading import Soundtrack
    from ...audio.video import VIDEO_FORMATS, Video, VideoWriter
    from ...documents.files import read_as_typed
    from ...rendering.dub import render_dub
    from ...voices.library import VoiceLibrary
    from . import opening, output

    _refuse_media_as_subtitles(flags.file)
    writes_video = flags.output.suffix.lower() in VIDEO_FORMATS
    video_path, background_path = _video_and_background(flags, writes_video)
    video = Video(video_path) if video_path else None
    writer = VideoWriter(flags.output, video) if video and writes_video else None
    if writer is None:
        output.check_outputs(flags)
    else:
        output.check_text_outputs(flags, flags.output)
    text = read_as_typed(flags.file, flags.encoding)
    cast = opening.open_cast(flags)
    voices = opening.open_main_voice(flags)
    background = Soundtrack(background_path) if background_path else None
    options = opening.render_options(flags, status)
    options |= {"pace": flags.pace, "duck": flags.duck, "video": video, "mute_video": flags.mute_video}
    engine = opening.open_engine(flags, status)
    opening.check_transcript(flags, status, engine)
    request = opening.with_settings(Request(text, voices=voices), flags, engine)
    library = VoiceLibrary.default()
    render = partial(render_dub, engine, request, cast, library, background, **options)
    output.deliver(flags, status, lambda write: render(write=write), writer)


def _refuse_media_as_subtitles(path: Path) -> None:
    if path.suffix.lower() in MEDIA_SUFFIXES:
        raise InputError(
            f"{path} is a video or a recording, and dub takes subtitles first: mosstts dub FILE.srt --video VIDEO. "
            "If you have none, mosstts transcribe makes them."
        )


def _video_and_background(flags: Namespace, writes_video: bool) -> tuple[Path | None, Path | None]:
    """A film that is named as the background gives its picture too, if a video is to be written."""
    if flags.video or not writes_video:
        return flags.video, flags.background
    if not flags.background:
        raise InputError(f"{flags.output} is a video, so it needs a picture. Name the film with --video.")
    return flags.background, None
