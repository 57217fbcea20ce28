"""Puts tags and a cover into a container that is being written."""

import base64
import io
import struct
from typing import Any

import av

from .delivery import Tags

MAX_TAG_CHARS = 250
FRONT_COVER = 3  # the kind of picture, in ID3 and FLAC
JPEG_TYPE = b"image/jpeg"
JPEG_BITS_PER_PIXEL = 24


def add_tags(container: av.container.OutputContainer, tags: Tags) -> None:
    """Call it after the audio stream is added, and before any audio is written."""
    texts = {
        "title": tags.title,
        "artist": tags.author,
        "album": tags.album,
        "album_artist": tags.author if tags.album else "",
        "track": tags.track,
        "genre": tags.genre,
    }
    container.metadata.update({name: tag_text(text) for name, text in texts.items() if text.strip()})
    if tags.cover is None or container.format.name == "wav":
        return
    if container.format.name == "opus":
        container.metadata["METADATA_BLOCK_PICTURE"] = _picture_comment(tags.cover)
    else:
        _attach_picture(container, tags.cover)


def tag_text(text: str) -> str:
    """One line that can be encoded. FFmpeg would end the text at a null character."""
    line = " ".join(text.replace("\0", " ").split())[:MAX_TAG_CHARS]
    return line.encode(errors="replace").decode()


def _attach_picture(container: av.container.OutputContainer, jpeg: bytes) -> None:
    stream: Any = container.add_stream("mjpeg")
    stream.width, stream.height = _size(jpeg)
    stream.pix_fmt = "yuvj420p"
    stream.disposition = av.stream.Disposition.attached_pic.value
    stream.metadata["comment"] = "Cover (front)"  # FFmpeg takes the kind of picture from this
    packet = av.Packet(jpeg)
    packet.stream = stream
    packet.pts = packet.dts = 0
    container.mux(packet)


def _picture_comment(jpeg: bytes) -> str:
    """Ogg holds a cover as a comment: FLAC's picture block (RFC 9639, section 8.8) in Base64."""
    kind = struct.pack(">II", FRONT_COVER, len(JPEG_TYPE)) + JPEG_TYPE
    description_length = palette_size = 0
    facts = struct.pack(">6I", description_length, *_size(jpeg), JPEG_BITS_PER_PIXEL, palette_size, len(jpeg))
    return base64.b64encode(kind + facts + jpeg).decode()


def _size(jpeg: bytes) -> tuple[int, int]:
    from PIL import Image

    return Image.open(io.BytesIO(jpeg)).size
