"""The clean-up that MOSS-TTS v1.5 applies to its text. It reads no numbers."""

import re
import unicodedata
from collections.abc import Sequence

Rules = Sequence[tuple[str, str]]

HAN = "[\u3400-\u4dbf\u4e00-\u9fff\u3040-\u30ff]"
# Stands for a span that the rules must leave alone. Control characters are gone by then, so no text can hold it.
SHIELD = "\x00"
WORD = f"A-Za-z0-9_{SHIELD}"
PATH = "[A-Za-z0-9._/+:-]"
SENTENCE_START = r"(^|[。！？!?；;]\s*)"
DASH = "[—–―-]"

LINE_MARKS = re.compile(r"(?:#{1,6}\s+)?(?:>\s+)?(?:[-*+]\s+)?(?:\d+[.)]\s+)?")
SHIELDED = (
    r"https?://[^\s，。！？；、）】》〉」』]+",
    rf"(?<![\w{SHIELD}.+-])[A-Za-z0-9._%+-]+@[A-Za-z0-9.-]+\.[A-Za-z]{{2,}}(?![\w{SHIELD}.-])",
    rf"(?<![{WORD}])@[{WORD}]{{1,32}}",
    rf"(?<![{WORD}])[ur]/[{WORD}]+",
    rf"(?<![{WORD}])#[^\s#]+",
    rf"(?<![{WORD}])\.(?=[_.-]*[A-Za-z0-9{SHIELD}])[{WORD}.-]+",
    rf"(?<![{WORD}])(?={PATH}*[A-Za-z{SHIELD}])(?={PATH}*[._/+:{SHIELD}-])"
    rf"[A-Za-z0-9](?:[{WORD}./+:-]*[A-Za-z0-9])?(?![{WORD}])",
)
LATIN = rf"(?={PATH}*[A-Za-z{SHIELD}])[A-Za-z0-9{SHIELD}][{WORD}./+:-]*"
SPACES: Rules = (
    (r"[ \t]+", " "),
    (rf"(?<={HAN})\s+(?={HAN}|\d)|(?<=\d)\s+(?={HAN})", ""),
    (rf"({HAN})(?={LATIN})", r"\1 "),
    (rf"({LATIN})(?={HAN})", r"\1 "),
    (r"\s+(?=[，。！？；：、”’」』】）》,.;!?])|(?<=[（【「『《“‘，。！？；：、])\s+", ""),
)
HEADING = (rf"{SENTENCE_START}[【〖『「]([^】〗』」]+)[】〗』」]\s*", r"\1\2。")
STRUCTURE: Rules = (
    HEADING,
    HEADING,  # the first pass's full stop starts the next sentence
    (rf"{SENTENCE_START}《([^》]+)》(?=\s*(?:$|{SHIELD}|{DASH}{{2}}|[。！？!?；;，,]))", r"\1\2"),
    (r"\s*(?:<[-=]+>?|[-=]+>|[→←↔⇒⇐⇔⟶⟵⟷⟹⟸⟺↦↤↪↩])\s*", "，"),
    (rf"\s*{DASH}{{2,}}\s*", "。"),
)
REPEATS: Rules = (
    (r"\.{3,}|…{2,}", "。"),
    ("[。．]{2,}", "。"),
    ("[，,]{2,}", "，"),
    ("(?=[!！]+[?？]|[?？]+[!！])[!?！？]+", "？！"),
    ("[?？]{2,}", "？"),
    ("[!！]{2,}", "！"),
)


def normalize(text: str) -> str:
    text, spans = _shield(_one_line(text))
    text = _apply(SPACES, _apply([*STRUCTURE, *REPEATS], _apply(SPACES, text).strip()))
    return _unshield(text, spans).strip()


def _one_line(text: str) -> str:
    text = re.sub("\r\n?", "\n", text).replace("\u3000", " ")
    text = "".join(c for c in text if c in "\n\t" or not unicodedata.category(c).startswith("C"))
    text = re.sub(r"\[([^\[\]]+)\]\((https?://[^)\s]+)\)", r"\1 \2", text)
    lines = (line.strip() for line in text.splitlines())
    return "。".join(LINE_MARKS.sub("", line, count=1) for line in lines if line)


def _shield(text: str) -> tuple[str, list[str]]:
    """Replace each span by one SHIELD, and list the spans in order. A later span swallows the earlier ones in it."""
    spans: list[str] = []
    for pattern in SHIELDED:
        waiting, spans, pieces = iter(spans), [], []
        for number, piece in enumerate(re.split(f"({pattern})", text)):
            inner = [next(waiting) for _ in range(piece.count(SHIELD))]
            is_span = number % 2 == 1
            spans += [_unshield(piece, inner)] if is_span else inner
            pieces.append(SHIELD if is_span else piece)
        text = "".join(pieces)
    return text, spans


def _unshield(text: str, spans: list[str]) -> str:
    return "".join(piece + span for piece, span in zip(text.split(SHIELD), [*spans, ""], strict=True))


def _apply(rules: Rules, text: str) -> str:
    for pattern, replacement in rules:
        text = re.sub(pattern, replacement, text)
    return text
