"""Finds the chapters of a document that does not mark them, by its headings' words, numbers and neighbours."""

from collections import Counter, defaultdict
from collections.abc import Container, Sequence
from itertools import accumulate, pairwise

from ..text.headings import Heading, Rank, read_heading
from ..text.split import ends_sentence
from .blocks import Block, Kind
from .document import Section

MAX_NUMBER_STEP = 2  # a series survives one heading that is misprinted
MIN_SERIES_SHARE = 0.6  # of the lines of one form that have to count upwards
MAX_ITEM_CHARACTERS = 80  # a longer line with an Arabic number is an item of a list
MIN_GUESSED_CHAPTER_CHARACTERS = 500  # under a heading that only the layout suggests
MAX_SUBTITLE_CHARACTERS = 200
MIN_AGREEING_SHARE = 0.8  # of the chapters, for a habit of the book such as a title under each number
MIN_CHAPTERS_FOR_HABIT = 5
PART_LEVEL = 1
CHAPTER_LEVEL = 2


def find_sections(blocks: Sequence[Block], trust_levels: bool) -> list[Section]:
    """Cuts at the chapters' headings. `trust_levels` says that the blocks' own headings are more than a guess."""
    return _Outline(blocks).sections(trust_levels)


class _Outline:
    """Places count the spoken blocks only, so that a note or a page number never parts two neighbours."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        self._blocks = list(blocks)
        self._indices = [index for index, block in enumerate(blocks) if block.is_spoken and block.text.strip()]
        self._spoken = [blocks[index] for index in self._indices]
        self._offsets = [0, *accumulate(len(block.text) for block in self._spoken)]
        self._headings: dict[int, Heading] = {}
        for place, block in enumerate(self._spoken):
            heading = None if block.kind is Kind.LIST_ITEM else read_heading(self._first_line(place))
            if heading and (heading.rank is not Rank.NUMBERED or "\n" not in block.text.strip()):
                self._headings[place] = heading

    def sections(self, trust_levels: bool) -> list[Section]:
        chapters = self._chapters(trust_levels)
        parts = self._parts()
        named = [place for place in self._of_rank(Rank.NAMED) if self._has_text_below(place)]
        if trust_levels and chapters:
            named = [place for place in named if self._spoken[place].level <= self._spoken[chapters[0]].level]
        places = sorted({*chapters, *parts, *named})
        titles = self._titles(places)
        for place in places:
            self._mark_heading(place, PART_LEVEL if place in parts else CHAPTER_LEVEL)

        # A heading with nothing under it, such as a part's, opens the section of the next one.
        starts = [0]
        names = [""]
        for place in places:
            if place - 1 in titles:
                names[-1] = titles[place]
            else:
                starts.append(self._indices[place])
                names.append(titles[place])
        spans = pairwise([*starts, len(self._blocks)])
        return [Section(name, self._blocks[start:end]) for name, (start, end) in zip(names, spans, strict=True)]

    def _chapters(self, trust_levels: bool) -> list[int]:
        labelled = self._of_rank(Rank.CHAPTER)
        if len(labelled) > 1:
            return [*self._series_before(labelled[0]), *labelled]
        if trust_levels:
            return self._by_level(min_characters=0) or self._series() or labelled
        guessed = self._by_level(MIN_GUESSED_CHAPTER_CHARACTERS) if len(self._parts()) < 2 else []
        return self._series() or labelled or guessed

    def _parts(self) -> set[int]:
        """A lone "Vol. 85" only says where the text was printed."""
        places = self._of_rank(Rank.PART)
        labels = Counter(self._headings[place].label for place in places)
        return {place for place in places if labels[self._headings[place].label] > 1 or place + 1 in self._headings}

    def _first_line(self, place: int) -> str:
        return self._spoken[place].text.strip().partition("\n")[0]

    def _of_rank(self, rank: Rank) -> list[int]:
        return [place for place, heading in self._headings.items() if heading.rank is rank]

    def _has_text_below(self, place: int) -> bool:
        if "\n" in self._spoken[place].text.strip():
            return True
        below = self._headings.get(place + 1)
        return place + 1 < len(self._spoken) and (below is None or below.rank is Rank.NUMBERED)

    def _series(self) -> list[int]:
        """The numbered lines of one form that count upwards. Those with a word or a title outrank bare numbers."""
        forms: dict[tuple[bool, bool], list[int]] = defaultdict(list)
        for place in self._of_rank(Rank.NUMBERED):
            heading = self._headings[place]
            is_arabic = not heading.label and self._first_line(place).lstrip("#*_ ")[0].isdecimal()
            if self._could_open_chapter(place, is_arabic):
                forms[not (heading.label or heading.title), is_arabic].append(place)
        for _, places in sorted(forms.items()):
            counted = self._counting_upwards(places)
            if len(counted) >= max(2, MIN_SERIES_SHARE * len(places)) and self._follow_whole_sentences(counted):
                return counted
        return []

    def _series_before(self, first_chapter: int) -> list[int]:
        """Sections with a word of their own that open a book, such as "Letter 1" and "Letter 2"."""
        places = [place for place in self._series() if place < first_chapter and self._headings[place].label]
        lengths = [self._offsets[end] - self._offsets[start] for start, end in pairwise([*places, first_chapter])]
        return places if len(places) > 1 and min(lengths) >= MIN_GUESSED_CHAPTER_CHARACTERS else []

    def _could_open_chapter(self, place: int, is_arabic: bool) -> bool:
        """A list's items follow each other, or are sentences."""
        heading = self._headings[place]
        line = self._first_line(place)
        is_sentence = bool(heading.title) and ends_sentence(line) and not line.isupper()
        if (is_arabic or heading.label) and (is_sentence or len(line) > MAX_ITEM_CHARACTERS) and not line.isupper():
            return False
        number = heading.number or 0
        above, below = self._headings.get(place - 1), self._headings.get(place + 1)
        is_in_list = (above and above.number == number - 1 and above.rank is heading.rank) or (
            below and below.number == number + 1
        )
        return not is_in_list and place + 1 < len(self._spoken)

    def _counting_upwards(self, places: list[int]) -> list[int]:
        """The places whose numbers go on from the one before. The count may start again, as in each part of a book."""
        runs: list[list[int]] = []
        last = 0
        for place in places:
            number = self._headings[place].number or 0
            if runs and last < number <= last + MAX_NUMBER_STEP:
                runs[-1].append(place)
            elif number == 1 or (not runs and number <= MAX_NUMBER_STEP):
                runs.append([place])
            else:
                continue
            last = number
        return [place for run in runs if len(run) > 1 for place in run]

    def _follow_whole_sentences(self, places: list[int]) -> bool:
        """Page numbers count upwards too, but they fall inside sentences."""
        interrupting = [place for place in places if self._spoken[place + 1].text[0].islower()]
        return len(interrupting) <= (1 - MIN_AGREEING_SHARE) * len(places)

    def _by_level(self, min_characters: int) -> list[int]:
        """The headings of the highest level that repeats, with any above it."""
        levels = {block.level for block in self._spoken if block.kind is Kind.HEADING}
        for level in sorted(levels):
            places = [place for place, block in enumerate(self._spoken) if 0 < block.level <= level]
            chapters = [
                place
                for place, following in pairwise([*places, len(self._spoken)])
                if self._offsets[following] - self._offsets[place + 1] >= min_characters
            ]
            if sum(self._spoken[place].level == level for place in chapters) > 1:
                return chapters
        return []

    def _titles(self, places: list[int]) -> dict[int, str]:
        """Each heading's line, and the line below where that is the title which the number lacks."""
        titles = {place: self._first_line(place) for place in places}
        untitled = [place for place in places if self._lacks_title(place)]
        for place in self._with_subtitle([place for place in untitled if place + 1 not in titles], titles):
            titles[place] += f" {self._first_line(place + 1)}"
        return titles

    def _lacks_title(self, place: int) -> bool:
        heading = self._headings.get(place)
        return heading is not None and heading.rank is not Rank.NAMED and not heading.title

    def _with_subtitle(self, untitled: list[int], places: Container[int]) -> list[int]:
        """A short line with a stop is as likely the first sentence, unless nearly every chapter has one."""
        short = [place for place in untitled if self._is_short_line(place + 1) and self._goes_on(place + 1, places)]
        above_prose = [place for place in short if not self._is_short_line(place + 2)]
        is_habit = len(short) >= MIN_AGREEING_SHARE * len(untitled) and len(above_prose) >= MIN_CHAPTERS_FOR_HABIT
        below = {place: self._first_line(place + 1) for place in short}
        return [place for place, line in below.items() if is_habit or line.isupper() or line[-1].isalnum()]

    def _goes_on(self, place: int, headings: Container[int]) -> bool:
        """Whether its chapter has more text after the first line at that place."""
        return "\n" in self._spoken[place].text.strip() or (place + 1 < len(self._spoken) and place + 1 not in headings)

    def _is_short_line(self, place: int) -> bool:
        if place >= len(self._spoken):
            return False
        line = self._first_line(place)
        is_apart = line.isupper() or "\n" not in self._spoken[place].text
        return is_apart and len(line) <= MAX_SUBTITLE_CHARACTERS and line[0].isalnum()

    def _mark_heading(self, place: int, level: int) -> None:
        block = self._spoken[place]
        if block.kind is not Kind.AS_TYPED:
            self._blocks[self._indices[place]] = Block(Kind.HEADING, block.text, level)
