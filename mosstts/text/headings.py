"""Recognises a line that is shaped like a heading, in the models' languages. Its neighbours decide if it is one."""

import re
import unicodedata
from enum import Enum
from functools import lru_cache
from typing import NamedTuple

from .split import CJK, ends_sentence

MAX_HEADING_CHARACTERS = 300
MAX_NUMBER_WORDS = 4  # as in "Chapter One Hundred and Six"
MAX_SMALL_WORD_LETTERS = 4  # a title may leave words such as "with" in lower case


def _words(text: str) -> frozenset[str]:
    return frozenset(word.replace("_", " ") for word in text.casefold().split())


CHAPTER_WORDS = _words("""
    chapter chap kapitel capitel chapitre capítulo capitulo capitolo capitolul capitol hoofdstuk luku kapitola hlava
    rozdział fejezet bölüm bab sura kabanata chương глава поглавје κεφάλαιο κεφάλαιον κεφαλαιο κεφαλαιον פרק الفصل فصل
    अध्याय บทที่ ตอนที่
""")
PART_WORDS = _words("""
    part book volume vol act teil theil buch band akt aufzug partie livre tome acte parte libro livro tomo acto ato
    atto deel boek del bog bok osa kirja část díl kniha część księga tom rész könyv kötet partea cartea volumul kısım
    kitap bahagian sehemu bahagi phần quyển часть книга том дел μέρος βιβλίο חלק ספר الجزء الباب بخش भाग खंड ภาคที่
""")
# Sections that have a name in place of a number.
SECTION_NAMES = _words("""
    prologue epilogue preface foreword afterword introduction interlude conclusion postscript appendix acknowledgments
    acknowledgements author's_note prolog epilog vorwort vorrede nachwort einleitung anhang épilogue préface
    avant-propos postface prólogo epílogo prefacio prefácio introducción introdução prologo epilogo prefazione
    introduzione proloog epiloog voorwoord nawoord inleiding forord efterskrift indledning förord efterord inledning
    prologi epilogi esipuhe johdanto předmluva doslov úvod przedmowa posłowie wstęp prológus epilógus előszó utószó
    bevezetés prefață introducere önsöz sonsöz giriş prakata pendahuluan dibaji utangulizi paunang_salita panimula
    lời_nói_đầu lời_mở_đầu lời_kết пролог эпилог предисловие послесловие введение епилог предговор вовед πρόλογος
    επίλογος προλογος επιλογος εισαγωγή פרולוג אפילוג הקדמה מבוא مقدمة المقدمة خاتمة الخاتمة مقدمه پیشگفتار प्रस्तावना
    भूमिका उपसंहार บทนำ คำนำ บทส่งท้าย
    序 序章 序言 序幕 前言 楔子 引子 尾声 尾聲 后记 後記 终章 終章 番外
    プロローグ エピローグ まえがき あとがき はじめに おわりに 프롤로그 에필로그 서문 머리말 후기
""")
CONTENTS_NAMES = _words("""
    contents table_of_contents inhalt inhaltsverzeichnis table_des_matières sommaire índice indice contenido sumário
    sommario inhoud inhoudsopgave indhold indholdsfortegnelse innehåll innehållsförteckning sisällys sisällysluettelo
    obsah spis_treści tartalom tartalomjegyzék cuprins içindekiler İçindekiler kandungan isi_kandungan yaliyomo
    nilalaman mục_lục содержание оглавление содржина περιεχόμενα περιεχομενα תוכן_העניינים תוכן_עניינים المحتويات الفهرس
    فهرست فهرست_مطالب विषय-सूची अनुक्रम สารบัญ 目录 目錄 目次 목차 차례
""")
# English numbers are known. Beside another language's word for a chapter, any word is taken for its number.
ENGLISH_CARDINALS = """
    one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen
    nineteen twenty
"""
ENGLISH_ORDINALS = """
    first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth fourteenth fifteenth
    sixteenth seventeenth eighteenth nineteenth twentieth
"""
NUMBER_WORDS = {
    word: value for words in (ENGLISH_CARDINALS, ENGLISH_ORDINALS) for value, word in enumerate(words.split(), 1)
}
OTHER_NUMBER_WORDS = _words("the and last thirty forty fifty sixty seventy eighty ninety hundred")
NEED_KNOWN_NUMBER = _words("chapter chap part book volume vol act band del tom")  # English, or also everyday words
# These stand before "chapter" in a phrase, and are no numbers.
DETERMINERS = _words("a an the this that next new another each every my dieses das ce le un el este il questo")

ROMAN = re.compile("(?=.)C{0,3}(?:XC|XL|L?X{0,3})(?:IX|IV|V?I{0,3})")
ROMAN_VALUES = {"I": 1, "V": 5, "X": 10, "L": 50, "C": 100}
HAN_DIGITS = "一二三四五六七八九"
HAN_NUMBER = re.compile(f"(?:(?P<tens>[{HAN_DIGITS}])?(?P<ten>十))?(?P<units>[{HAN_DIGITS}])?")

SEPARATOR = re.compile(r"[.:,،、)]|[—–]|--|\s-\s")  # between a heading's number and its title
SUBSECTION_NUMBER = re.compile(r"\d+\.\d")
DECORATION = "#=*_~ \t"
EAST_ASIAN_NUMBER = r"[第제] ?[\d〇零一二三四五六七八九十百千两兩壹贰叁肆伍陆柒捌玖拾]{1,8} ?"
EAST_ASIAN_PART = rf"(?:{EAST_ASIAN_NUMBER}[卷巻部篇編编幕부권]|[卷巻][之の]?[一二三四五六七八九十]{{1,3}})"
EAST_ASIAN_CHAPTER_HEADING = re.compile(
    rf"(?:{EAST_ASIAN_PART}[^。,]{{0,20}}?)?"  # as in 第一卷 第五章
    rf"(?:{EAST_ASIAN_NUMBER}(?:[章回話话장화][ :.、].{{0,60}}|[回話话장화]|章[^。,]{{0,20}})"
    r"|\d{1,4}[장화](?:[ :.].{0,40})?)"
)
EAST_ASIAN_PART_HEADING = re.compile(rf"{EAST_ASIAN_PART}(?:[ :、][^。]{{0,40}})?")


class Rank(Enum):
    PART = "part"  # "Book II"
    CHAPTER = "chapter"  # "Chapter 3"
    NAMED = "named"  # "Prologue"
    NUMBERED = "numbered"  # "IV. The Mail" or "Adventure II", which is a heading only as one of a series


class Heading(NamedTuple):
    rank: Rank
    label: str = ""  # the word beside the number, in lower case
    number: int | None = None  # None if it is spelled in a way that is not known
    title: str = ""  # what follows the number


@lru_cache(maxsize=4096)  # each rule about a line's neighbours asks again
def read_heading(line: str) -> Heading | None:
    """What the line would be as a heading, or None if it is not shaped like one."""
    if len(line) > MAX_HEADING_CHARACTERS:
        return None
    line = _plain(line)
    if EAST_ASIAN_CHAPTER_HEADING.fullmatch(line):
        return Heading(Rank.CHAPTER, title=line.partition(" ")[2])
    if EAST_ASIAN_PART_HEADING.fullmatch(line):
        return Heading(Rank.PART, title=line.partition(" ")[2])
    if SUBSECTION_NUMBER.match(line):
        return None
    line = re.sub(r"(?i)^(chap|vol)\.|^(บทที่|ตอนที่)", r"\1\2 ", line)
    line = re.sub(r"^(\w{1,7})\. (\w+)", _without_ordinal_stop, line)
    head, *rest = SEPARATOR.split(line, maxsplit=1)
    title = "".join(rest).strip(" .:—–-")
    words = head.split()
    if not words or _goes_on_as_sentence(line, title):
        return None
    if _is_section_name(words):
        return Heading(Rank.NAMED, head.casefold().strip(), title=title)
    return _with_numeral(words, title) or _with_number_in_words(words, title, ends_sentence(line))


def names_contents(line: str) -> bool:
    """Whether the line is the heading of a table of contents."""
    name = _plain(line[:MAX_HEADING_CHARACTERS]).casefold().strip(".: ")
    return name in CONTENTS_NAMES or name.replace(" ", "") in CONTENTS_NAMES


def is_title_case(text: str) -> bool:
    """Whether every word that matters starts with a capital letter, the first and the last included."""
    words = re.findall(r"[^\W\d_][\w'’]*", text)
    if not words or not words[0][0].isupper() or not words[-1][0].isupper():
        return False
    small_words = [word for word in words if not word[0].isupper()]
    return len(small_words) <= 0.6 * len(words) and all(len(word) <= MAX_SMALL_WORD_LETTERS for word in small_words)


def numeral_value(word: str) -> int | None:
    """The value of a number of up to four digits, or of a Roman or Chinese numeral."""
    if word.isdecimal():
        return int(word) if len(word) <= 4 else None
    if ROMAN.fullmatch(word):
        values = [ROMAN_VALUES[letter] for letter in word]
        following = [*values[1:], 0]
        return sum(-value if value < later else value for value, later in zip(values, following, strict=True))
    han = HAN_NUMBER.fullmatch(word)
    if not word or han is None:
        return None
    tens = HAN_DIGITS.index(han["tens"] or "一") + 1 if han["ten"] else 0
    units = HAN_DIGITS.index(han["units"]) + 1 if han["units"] else 0
    return 10 * tens + units


def _plain(line: str) -> str:
    """The line without what surrounds a heading, and with plain forms of wide digits and of numerals such as Ⅳ."""
    line = re.sub("[\u2100-\u33ff\uf900-\uffef]", lambda mark: unicodedata.normalize("NFKC", mark[0]), line)
    return " ".join(line.replace("’", "'").split()).strip(DECORATION + "【】")


def _without_ordinal_stop(opening: re.Match[str]) -> str:
    """Takes the full stop out of a heading such as `3. Kapitel`."""
    is_labelled = opening[2].casefold() in CHAPTER_WORDS and numeral_value(opening[1]) is not None
    return f"{opening[1]} {opening[2]}" if is_labelled else opening[0]


def _goes_on_as_sentence(line: str, title: str) -> bool:
    """As in "Chapter 2, which she liked, was short." A title in lower case has no stop."""
    return line.endswith((",", ";")) or (title[:1].islower() and ends_sentence(line))


def _is_section_name(words: list[str]) -> bool:
    if words[0][0].islower():
        return False
    if " ".join(words).casefold() in SECTION_NAMES:
        return True
    if len(words) != 2 or words[0].casefold() not in SECTION_NAMES:
        return False
    return len(words[1]) == 1 or bool(re.match(f"[{CJK}]", words[0]))  # "Appendix A", or 序章 and its title


def _rank_of(label: str) -> Rank:
    if label in CHAPTER_WORDS:
        return Rank.CHAPTER
    return Rank.PART if label in PART_WORDS else Rank.NUMBERED


def _with_numeral(words: list[str], title: str) -> Heading | None:
    """Reads "IV", "IV Rain", "4 Kapitel", "Chapter 4" and "Chapter 4 Rain"."""
    first, second = [*words, ""][:2]
    number = numeral_value(first)
    if number is not None and second.casefold() in CHAPTER_WORDS:
        label, rest = second.casefold(), words[2:]
    elif number is not None:
        label, rest = "", words[1:]
    else:
        label, rest = first.casefold(), words[2:]
        number = numeral_value(second.upper() if label in CHAPTER_WORDS else second)
    if number is None or (label and not label[0].isalpha()):
        return None
    if rest:
        title = " ".join([*rest, title]).strip()
        is_sentence = title.endswith(".") and not is_title_case(title)
        if title[0].islower() or is_sentence:
            return None
    return Heading(_rank_of(label), label, number, title)


def _with_number_in_words(words: list[str], title: str, ends_as_sentence: bool) -> Heading | None:
    """Reads "Chapter Twenty One", "Book the First", "Stave One" and "Viertes Kapitel"."""
    if not 2 <= len(words) <= 1 + MAX_NUMBER_WORDS or words[0][0].islower():
        return None
    first, last = words[0].casefold(), words[-1].casefold()
    if last in CHAPTER_WORDS | PART_WORDS and first not in CHAPTER_WORDS | DETERMINERS and len(words) == 2:
        label, spelled = last, words[:1]
    else:
        label, spelled = first, words[1:]
    rank = _rank_of(label)
    parts = [part for part in re.split("[ -]", " ".join(spelled).casefold()) if part != "the"]
    if parts and all(part in NUMBER_WORDS or part in OTHER_NUMBER_WORDS for part in parts):
        return Heading(rank, label, NUMBER_WORDS.get(" ".join(parts)), title)
    if rank is Rank.NUMBERED or label in NEED_KNOWN_NUMBER:
        return None
    is_sentence = ends_as_sentence and not title and not is_title_case(" ".join(words))
    if len(spelled) > 1 and (rank is Rank.PART or is_sentence):
        return None
    return Heading(rank, label, None, title)
