"""Turns a file's bytes into text."""

import re

from ..core.errors import InputError, require_package
from ..core.messages import Message
from ..text.composing import composed

# The menu of `encoding`, with Python's codec for each entry.
ENCODINGS = {
    "utf-8": "utf-8",
    "utf-16": "utf-16",
    "windows-1252": "cp1252",  # Western European
    "gb18030": "gb18030",  # simplified Chinese
    "shift-jis": "cp932",  # Japanese
    "utf-16-be": "utf-16-be",
    "big5": "big5hkscs",  # traditional Chinese
    "euc-jp": "euc_jis_2004",  # Japanese
    "euc-kr": "cp949",  # Korean
    "windows-874": "cp874",  # Thai
    "windows-1250": "cp1250",  # Central European
    "windows-1251": "cp1251",  # Cyrillic
    "windows-1253": "cp1253",  # Greek
    "windows-1254": "cp1254",  # Turkish
    "windows-1255": "cp1255",  # Hebrew
    "windows-1256": "cp1256",  # Arabic and Persian
    "windows-1258": "cp1258",  # Vietnamese
    "iso-8859-2": "iso8859-2",  # Central European
    "koi8-r": "koi8-r",  # Russian
    "iso-8859-7": "iso8859-7",  # Greek
    "cp866": "cp866",  # Russian, from DOS
}
# What `auto` chooses from. Given all that it knows, chardet takes short Western texts for rare encodings.
CANDIDATES = (*ENCODINGS.values(), "ascii", "utf-8-sig", "utf-16-le", "utf-32")
# chardet gives a line of text in an old encoding 0.02 or more, and bytes that fit no language about 0.
MIN_CONFIDENCE = 0.01
PADDING = "\0\x1a"  # zeros, and the mark with which DOS ended a file
WIDEST_CHARACTER = 4  # bytes
NOT_TEXT = re.compile(r"\ufeff|\x1b\[[0-9;]{0,30}m")  # byte order marks, and the colours of text from a terminal


def decode(data: bytes, name: str, encoding: str = "auto") -> str:
    """The text in NFC, with `\\n` for every kind of line end. `name` is what messages call the file."""
    if encoding == "auto":
        encoding = _detect_encoding(data, name)
    text = _decode_as(data, name, encoding)
    text = text.rstrip(PADDING)
    if "\0" in text:
        raise InputError(
            Message(
                "{file_name} is not a text file, or is damaged: line {line} holds a zero byte. Save it as plain text "
                "in UTF-8, or set {encoding}.",
                file_name=name,
                line=text.count("\n", 0, text.index("\0")) + 1,
            )
        )
    text = NOT_TEXT.sub("", text)
    text = re.sub("\r+\n?", _as_line_feeds, text)
    return composed(text)


def _detect_encoding(data: bytes, name: str) -> str:
    chardet = require_package("chardet", '"chardet>=7.8"', "Reading a text file")
    padding = len(data) - len(data.rstrip(PADDING.encode()))
    data = data[: len(data) - padding + padding % WIDEST_CHARACTER]  # the last character may end in zeros
    try:
        guess = chardet.detect(
            data,
            max_bytes=len(data) + 1,  # a book's first accent may come late
            include_encodings=CANDIDATES,
            no_match_encoding=None,
            compat_names=False,
        )
    except TypeError:  # other packs often leave an old chardet behind, which has none of these options
        raise InputError(
            f"Reading a text file needs chardet 7.8 or later, not {chardet.__version__}. Update it with "
            "`python -m pip install --upgrade chardet`, using the Python that runs ComfyUI or mosstts."
        ) from None
    if guess["encoding"] is None:
        raise InputError(
            Message(
                "{file_name} is not a text file, or is damaged. Save it as plain text in UTF-8, or set {encoding}.",
                file_name=name,
            )
        )
    if guess["confidence"] < MIN_CONFIDENCE:
        raise InputError(
            Message(
                "{file_name} is damaged, or too short to tell how it is encoded. Save it as UTF-8, or set {encoding}.",
                file_name=name,
            )
        )
    return guess["encoding"]


def _decode_as(data: bytes, name: str, encoding: str) -> str:
    try:
        return data.decode(ENCODINGS.get(encoding.lower(), encoding))
    except UnicodeDecodeError as error:
        raise InputError(
            Message(
                "{file_name}, line {line}: this is not {tried}. Save the file as UTF-8, or set {encoding}.",
                file_name=name,
                line=data.count(b"\n", 0, error.start) + 1,
                tried=encoding,
            )
        ) from None
    except (LookupError, ValueError):  # Python also has codecs that are not for files, such as punycode
        raise InputError(
            Message(
                "{encoding}: {tried!r} is not known. Use auto or one of {menu}.",
                tried=encoding,
                menu=", ".join(ENCODINGS),
            )
        ) from None


def _as_line_feeds(line_ends: re.Match[str]) -> str:
    """A file that was converted twice has CR CR LF for one line end. Without an LF, each CR ends a line."""
    if line_ends[0].endswith("\n"):
        return "\n"
    return "\n" * len(line_ends[0])
