"""A file's bytes as text."""

import codecs
import re
import unicodedata

from ..core.errors import InputError

ENCODINGS = {"utf-8": "utf-8", "utf-16": "utf-16", "windows-1252": "cp1252", "gb18030": "gb18030", "shift-jis": "cp932"}
# A file without a mark is whichever of these reads as writing of its own kind.
USUAL_CHARACTERS = {
    "windows-1252": re.compile(
        "(?<![^\x00-\x7f]{2})[À-ÿŒœŠšŽž](?![^\x00-\x7f]{2})|(?<![À-ÿ]{2})[‘’“”„–—…«»€£°©¡¿·½\xa0](?![À-ÿ]{2})"
    ),
    "gb18030": re.compile(
        "(?<![A-Za-z])[\u4e00-\u9fff]|[\u4e00-\u9fff](?![A-Za-z])|[\u3000-\u303f\uff01-\uff5e‘’“”—…·]"
    ),
    "shift-jis": re.compile("[\u3000-\u30ff\uff01-\uff5e‘’“”―…]|[\u4e00-\u9fff](?![A-Za-z])"),
}
LAST_COMMON_IN_BIG5 = b"\xc6\x7e"
CONVINCING = 0.85


def decode(data: bytes, name: str, encoding: str = "auto") -> str:
    """With `\\n` for every kind of line end."""
    encoding = _detect(data, name) if encoding == "auto" else encoding
    try:
        text = data.decode(ENCODINGS.get(encoding.lower(), encoding))
    except LookupError:
        raise InputError(f"encoding: {encoding!r} is not known. Use auto or one of {', '.join(ENCODINGS)}.") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{name}, line {line}: this is not {encoding}. Save the file as UTF-8, or set encoding."
        ) from None
    text = text.rstrip("\0\x1a")
    if "\0" in text:
        raise InputError(f"{name} is not a text file. Use TXT, Markdown, EPUB, SRT, VTT or ASS.")
    return unicodedata.normalize("NFC", re.sub("\r+\n|\r", "\n", text.replace("\ufeff", "")))


def _detect(data: bytes, name: str) -> str:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-32" if data.startswith(codecs.BOM_UTF32_LE) else "utf-16"
    even, odd = data[::2].count(0), data[1::2].count(0)
    if max(even, odd) > max(len(data) / 8, 10 * min(even, odd)):
        return "utf-16-be" if even > odd else "utf-16-le"
    text = data.decode(errors="replace")
    broken = text.count("\ufffd") - data.count("\ufffd".encode())
    # Nearly all UTF-8 means damaged UTF-8, whose line the caller then names.
    if b"\0" in data or broken <= len(re.findall("[^\0-\x7f]", text)) / 10:
        return "utf-8"
    fitting = [encoding for encoding in USUAL_CHARACTERS if _usual_share(data, encoding) >= CONVINCING]
    if len(fitting) != 1:
        guess = f"could be {' or '.join(fitting)}" if fitting else f"is none of {', '.join(USUAL_CHARACTERS)} for sure"
        line = text.count("\n", 0, text.index("\ufffd")) + 1
        raise InputError(f"{name} is not UTF-8 (see line {line}), and {guess}. Save it as UTF-8, or set encoding.")
    return fitting[0]


def _usual_share(data: bytes, encoding: str) -> float:
    try:
        text = data.decode(ENCODINGS[encoding])[:100_000]
    except UnicodeDecodeError:
        return 0.0
    usual = "".join(USUAL_CHARACTERS[encoding].findall(text))
    count = sum(map(_is_common_chinese, usual)) if encoding == "gb18030" else len(usual)
    return count / max(1, len(re.findall("[^\0-\x7f]", text)))


def _is_common_chinese(character: str) -> bool:
    return bool(character.encode("gb2312", "ignore")) or b"" < character.encode("big5", "ignore") <= LAST_COMMON_IN_BIG5
