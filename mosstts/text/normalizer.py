"""The official text normaliser of MOSS-TTS v1.5. It changes spaces and punctuation, and does not spell out numbers.

Its results have to equal those of the official code, oddities included, so it shares no rule with `spoken`.
"""

import re
import unicodedata
from itertools import pairwise

from .rules import Rules, Search, apply_rules

HAN = "[\u3400-\u4dbf\u4e00-\u9fff\u3040-\u30ff]"  # Chinese characters and kana
# The placeholder for a span that the rules must leave alone. No text holds it, as control characters are removed first.
SHIELD = "\x00"
WORD = f"A-Za-z0-9_{SHIELD}"
PATH = "[A-Za-z0-9._/+:-]"
SENTENCE_START = r"(^|[。！？!?；;]\s*)"
DASH = "[—–―-]"

# Markdown's marks for a heading, a quote and a list item.
LINE_MARKS = re.compile(r"(?:#{1,6}\s+)?(?:>\s+)?(?:[-*+]\s+)?(?:\d+[.)]\s+)?")
MARKDOWN_LINK = Search(r"\[([^\[\]]+)\]\((https?://[^)\s]+)\)", skip=r"\[[^\[\]]+\]\(https?://[^)\s]*(?=\[)")
NOTHING = "(?!)"
MAILBOX = rf"(?<![\w{SHIELD}.+-])[A-Za-z0-9._%+-]+"
PATH_START = rf"(?<![{WORD}])(?=[A-Za-z0-9])"
HAS_LETTER = rf"(?={PATH}*[A-Za-z{SHIELD}])"
HAS_SEPARATOR = rf"(?={PATH}*[._/+:{SHIELD}-])"
SHIELDED = (
    Search(r"https?://[^\s，。！？；、）】》〉」』]+", NOTHING),  # a web address
    Search(rf"{MAILBOX}@[A-Za-z0-9.-]+\.[A-Za-z]{{2,}}(?![\w{SHIELD}.-])", skip=MAILBOX),  # an e-mail address
    Search(rf"(?<![{WORD}])@[{WORD}]{{1,32}}", NOTHING),  # @mention
    Search(rf"(?<![{WORD}])[ur]/[{WORD}]+", NOTHING),  # u/user and r/forum
    Search(rf"(?<![{WORD}])#[^\s#]+", NOTHING),  # a hashtag
    # A name such as .env:
    Search(rf"(?<![{WORD}])\.(?=[_.-]*[A-Za-z0-9{SHIELD}])[{WORD}.-]+", skip=rf"(?<![{WORD}])\.[_.-]*"),
    # A file name, a path or a version:
    Search(
        rf"{PATH_START}{HAS_LETTER}{HAS_SEPARATOR}.(?:[{WORD}./+:-]*[A-Za-z0-9])?(?![{WORD}])",
        skip=rf"{PATH_START}(?:{HAS_LETTER}{HAS_SEPARATOR}[{WORD}./+:-]+|{PATH}+)",
    ),
)
LATIN = rf"(?=[A-Za-z0-9{SHIELD}]){HAS_LETTER}[{WORD}./+:-]+"
# No space between Chinese characters or beside punctuation, and one between Chinese and Latin words.
SPACES: Rules = (
    (r"[ \t]+", " "),
    (rf"(?<={HAN})\s+(?={HAN}|\d)|(?<=\d)\s+(?={HAN})", ""),
    (rf"({HAN})(?={LATIN})", r"\1 "),
    (Search(rf"({LATIN})(?={HAN})", skip=rf"{LATIN}|[0-9]{PATH}*"), r"\1 "),
    (Search(r"\s+(?=[，。！？；：、”’」』】）》,.;!?])|(?<=[（【「『《“‘，。！？；：、])\s+", skip=r"\s+"), ""),
)
# A bracketed heading at the start of a sentence becomes a sentence of its own.
OPEN_HEADING = rf"{SENTENCE_START}[【〖『「]([^】〗』」]+)"
HEADING = (Search(rf"{OPEN_HEADING}[】〗』」]\s*", skip=OPEN_HEADING), r"\1\2。")
OPEN_TITLE = rf"{SENTENCE_START}《([^》]+)"
# Headings and titles lose their brackets, an arrow becomes a comma, and a long dash a full stop.
STRUCTURE: Rules = (
    HEADING,
    HEADING,  # again, for a heading that follows the full stop which the first pass wrote
    (Search(rf"{OPEN_TITLE}》(?=\s*(?:$|{SHIELD}|{DASH}{{2}}|[。！？!?；;，,]))", skip=OPEN_TITLE), r"\1\2"),
    (Search(r"\s*(?:<[-=]+>?|[-=]+>|[→←↔⇒⇐⇔⟶⟵⟷⟹⟸⟺↦↤↪↩])\s*", skip=r"\s+|[-=]+"), "，"),
    (Search(rf"\s*{DASH}{{2,}}\s*", skip=r"\s+"), "。"),
)
# A run of punctuation becomes one Chinese mark, also in English text.
REPEATS: Rules = (
    (r"\.{3,}|…{2,}", "。"),
    ("[。．]{2,}", "。"),
    ("[，,]{2,}", "，"),
    (Search("(?=[!！]+[?？]|[?？]+[!！])[!?！？]+", skip="[!！]+|[?？]+"), "？！"),
    ("[?？]{2,}", "？"),
    ("[!！]{2,}", "！"),
)


def normalize(text: str) -> str:
    """The text exactly as the official code gives it to the model."""
    text, spans = _shield(_one_line(text))
    text = apply_rules(SPACES, text).strip()
    text = apply_rules(STRUCTURE, text)
    text = apply_rules(REPEATS, text)
    text = apply_rules(SPACES, text)
    return _unshield(text, spans).strip()


def _one_line(text: str) -> str:
    """Drop control characters and Markdown's marks, and join the lines with Chinese full stops."""
    text = re.sub("\r\n?", "\n", text).replace("\u3000", " ")
    text = "".join(filter(_is_printable, text))
    text = MARKDOWN_LINK.replace(r"\1 \2", text)
    lines = filter(None, map(str.strip, text.splitlines()))
    return "。".join(LINE_MARKS.sub("", line, count=1) for line in lines)


def _is_printable(character: str) -> bool:
    return character in "\n\t" or not unicodedata.category(character).startswith("C")


def _shield(text: str) -> tuple[str, list[str]]:
    """Replace each span that must stay as it is by one SHIELD, and list those spans in order."""
    spans: list[str] = []
    for search in SHIELDED:
        text, spans = _shield_matches(search, text, spans)
    return text, spans


def _shield_matches(search: Search, text: str, earlier_spans: list[str]) -> tuple[str, list[str]]:
    """Shield the matches of one pattern. A match takes in the earlier spans that lie inside it."""
    waiting = iter(earlier_spans)
    spans = []
    pieces = []
    bounds = [bound for found in search.matches(text) for bound in found.span()]
    for index, (start, end) in enumerate(pairwise([0, *bounds, len(text)])):
        piece = text[start:end]
        inner_spans = [next(waiting) for _ in range(piece.count(SHIELD))]
        is_match = index % 2 == 1
        if is_match:
            spans.append(_unshield(piece, inner_spans))
            pieces.append(SHIELD)
        else:
            spans += inner_spans
            pieces.append(piece)
    return "".join(pieces), spans


def _unshield(text: str, spans: list[str]) -> str:
    """Put each span back in place of its SHIELD."""
    pieces = text.split(SHIELD)
    return "".join(piece + span for piece, span in zip(pieces, [*spans, ""], strict=True))
