"""What a user can ask of a finished file: a preset, a bitrate, a sample rate and tags. It imports nothing heavy."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from ..core.errors import InputError
from ..core.messages import Field, Message

NO_PRESET = "none"
FILE_FORMATS = ("mp3", "flac", "wav", "opus", "m4a")
LOSSLESS_SUFFIXES = (".wav", ".flac")
BITRATES = (32, 48, 64, 96, 128, 160, 192, 256, 320)  # kb/s
SAMPLE_RATES = (16000, 22050, 24000, 32000, 44100, 48000)
CD_RATE = 44100
OPUS_RATE = 48000  # Opus takes few other rates
MAX_LOW_RATE_BITRATE = 128  # below `CD_RATE`, the MP3 and AAC encoders would lower a higher bitrate without a word
MAX_BITRATE_BUT_MP3 = 256


class Encoding(NamedTuple):
    """How a file is encoded. None leaves a setting to the audio and the format."""

    bitrate: int | None = None  # kb/s
    sample_rate: int | None = None


@dataclass(frozen=True)
class Tags:
    title: str = ""
    author: str = ""
    album: str = ""
    track: str = ""  # as in 3/12
    genre: str = ""
    cover: bytes | None = field(default=None, repr=False)  # a JPEG, from `covers.py`


@dataclass(frozen=True)
class Preset:
    """What a shop or a podcast host asks of a file. Levels are in dB."""

    name: str
    bitrate: int
    speech_lufs: float  # how loud the speech is, wherever that keeps the file's level in range
    level_range: tuple[float, float]  # of the whole file
    max_true_peak: float
    level_is_rms: bool = False  # otherwise it is in LUFS
    is_mono: bool = False
    has_room_tone: bool = False


PRESETS = {
    "audiobook": Preset("audiobook", 192, -20, (-23, -18), -3, level_is_rms=True, is_mono=True, has_room_tone=True),
    "podcast": Preset("podcast", 128, -16, (-16.2, -15.8), -1),
}
PRESET_NAMES = (NO_PRESET, *PRESETS)


@dataclass(frozen=True)
class Delivery:
    """The settings of a file. `bitrate` and `sample_rate` win over the preset's."""

    preset: str = NO_PRESET
    title: str = ""
    author: str = ""
    cover: bytes | None = field(default=None, repr=False)  # a JPEG, from `covers.py`
    bitrate: int | None = None
    sample_rate: int | None = None

    def __post_init__(self) -> None:
        require_among("preset", self.preset, PRESET_NAMES)
        require_among("bitrate", self.bitrate, BITRATES)
        require_among("sample_rate", self.sample_rate, SAMPLE_RATES)

    @property
    def mastering(self) -> Preset | None:
        return PRESETS.get(self.preset)

    @property
    def tags(self) -> Tags:
        return Tags(self.title, self.author, cover=self.cover)

    def encoding(self, suffix: str) -> Encoding:
        """The encoding of a file with that suffix. Settings that its format cannot hold are refused."""
        suffix = suffix.lower()
        preset = self.mastering
        sample_rate = self.sample_rate or (CD_RATE if preset else None)
        if suffix in LOSSLESS_SUFFIXES:
            return Encoding(None, sample_rate)
        bitrate = self.bitrate or (preset.bitrate if preset else None)
        if bitrate and bitrate > MAX_BITRATE_BUT_MP3 and suffix != ".mp3":
            template = "{bitrate} is {chosen}, which only MP3 can hold. Choose {most} or less."
            raise InputError(Message(template, chosen=bitrate, most=MAX_BITRATE_BUT_MP3))
        if suffix == ".opus":
            if self.sample_rate not in (None, OPUS_RATE):
                template = "{sample_rate} is {chosen}, but Opus always has {rate} Hz. Choose that, or another format."
                raise InputError(Message(template, chosen=self.sample_rate, rate=OPUS_RATE))
            return Encoding(bitrate, OPUS_RATE)
        if bitrate and bitrate > MAX_LOW_RATE_BITRATE:
            sample_rate = sample_rate or CD_RATE
            if sample_rate < CD_RATE:
                template = "{sample_rate} is too low for {chosen} kb/s. Raise it to {rate}, or set {bitrate} to {most}."
                raise InputError(Message(template, chosen=bitrate, rate=CD_RATE, most=MAX_LOW_RATE_BITRATE))
        return Encoding(bitrate, sample_rate)

    def check(self, suffix: str, loudness: float | None = None) -> list[str]:
        """Refuses what a file with that suffix cannot hold, and warns of the settings that it will not keep."""
        suffix = suffix.lower()
        encoding = self.encoding(suffix)
        preset = self.mastering
        warnings: list[str] = []
        if self.bitrate and suffix in LOSSLESS_SUFFIXES:
            warnings.append(Message("{bitrate} was ignored: WAV and FLAC files have none to choose."))
        if self.cover and suffix == ".wav":
            warnings.append(Message("{cover} is not in the audio: a WAV file cannot hold a picture."))
        if preset and loudness is not None:
            warnings.append(Message("{loudness} was ignored: {preset} sets the level."))
        if preset and (suffix, encoding) != (".mp3", Encoding(preset.bitrate, CD_RATE)):
            template = "{preset} sets only the level here. A whole {name} preset is an MP3 of {rate} Hz and {kb} kb/s."
            warnings.append(Message(template, name=preset.name, rate=CD_RATE, kb=preset.bitrate))
        return warnings


def require_among(name: str, value: object, allowed: tuple[object, ...]) -> None:
    if value is not None and value not in allowed:
        template = "{field} is {value!r}. Choose one of {allowed}."
        raise InputError(Message(template, field=Field(name), value=value, allowed=", ".join(map(str, allowed))))
