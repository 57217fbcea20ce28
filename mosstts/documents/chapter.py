"""A document's chapters, and choosing among them."""

import re
from dataclasses import dataclass

from ..core.errors import InputError

CHAPTER_HEADING = re.compile(
    r"^[ \t\u3000]*((?i:chapter|kapitel|chapitre|capítulo|capitolo|глава)[ \t]+"
    r"(?:[\w-]+(?:[ \t]*[.:—–-].{0,70})?|(?:\d+|[IVXLC]+)[ \t]+[A-Z].{0,60}[^.,\s])"
    r"|第[\d〇零一二三四五六七八九十百千两]+(?:[章回話话][ \t\u3000:：].{0,40}|[回話话]|章[^。，\n]{0,20}))[ \t]*$",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Chapter:
    number: int
    title: str
    text: str  # with the title, where the document shows it

    def __str__(self) -> str:
        return f"{self.number}. {self.title} ({len(self.text):,} characters)"


def choose(chapters: list[Chapter], wanted: str) -> list[Chapter]:
    """`wanted` is empty for all of them, or as in `1-3, 7, 10-`."""
    if wanted.strip().lower() in ("", "all"):
        return chapters
    numbers: set[int] = set()
    for piece in re.split(r"[,;，、\s]+", re.sub(r"\s*[-–]\s*", "-", wanted).strip(" ,")):
        span = re.fullmatch(r"(\d{1,6})(?:(-)(\d{1,6})?)?", piece)
        first, last = (int(span[1]), int(span[3] or (len(chapters) if span[2] else span[1]))) if span else (0, 0)
        if not 1 <= first <= last <= len(chapters):
            listed = "; ".join(f"{chapter.number}. {chapter.title}" for chapter in chapters[:40])
            raise InputError(
                f"chapters: {piece!r} is not among 1-{len(chapters)}. Write as in 1-3, 7. They are: {listed}"
            )
        numbers.update(range(first, last + 1))
    return [chapter for chapter in chapters if chapter.number in numbers]
