"""Turns a user's picture into the JPEG that players and shops take as a cover."""

import io
from pathlib import Path
from typing import BinaryIO

from PIL import Image, ImageOps

from ..core.errors import InputError
from ..core.messages import Message

PICTURE_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF")
MAX_PIXELS = 80_000_000
MAX_SIDE = 3000  # the most that podcast hosts take. Every chapter's file holds a copy
JPEG_QUALITY = 90


def read_cover(path: str | Path) -> bytes:
    try:
        with Path(path).open("rb") as file:
            return decode_cover(file, str(path))
    except OSError as error:
        raise InputError.unreadable(path, error) from None


def decode_cover(file: BinaryIO, name: str) -> bytes:
    """The picture in an open file. `name` is what messages call it."""
    too_large = Message("{cover}: {name} has over {most} megapixels. Shrink it.", name=name, most=MAX_PIXELS // 10**6)
    try:
        with Image.open(file, formats=PICTURE_FORMATS) as picture:
            if picture.width * picture.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            # A photograph stores which way is up beside its pixels, where few players look.
            return to_jpeg(ImageOps.exif_transpose(picture))
    except Image.DecompressionBombError:
        raise InputError(too_large) from None
    except (OSError, SyntaxError, ValueError):  # Pillow's errors for a file of another kind, or a damaged one
        template = "{cover}: {name} is not a picture, or is damaged. Choose a JPEG, PNG or WebP file."
        raise InputError(Message(template, name=name)) from None


def to_jpeg(picture: Image.Image) -> bytes:
    """The picture in RGB on white, shrunk to `MAX_SIDE` if it is larger."""
    if picture.mode.startswith("I;16"):  # Pillow would clip 16-bit grey to white
        picture = picture.convert("I").point(lambda grey: grey / 256)
    picture = picture.convert("RGBA")
    picture.thumbnail((MAX_SIDE, MAX_SIDE))
    white = Image.new("RGBA", picture.size, "white")
    jpeg = io.BytesIO()
    Image.alpha_composite(white, picture).convert("RGB").save(jpeg, "JPEG", quality=JPEG_QUALITY)
    return jpeg.getvalue()
