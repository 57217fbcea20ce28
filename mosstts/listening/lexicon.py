"""What the comparison of words knows about each language. Every table is by language code."""

import functools

from ..text.numbers.words import spellings
from ..text.rules import Rules


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


NEGATIONS = {
    "en": _words("not no never none nothing nobody nowhere neither without"),
    "zh": frozenset("不没沒无無未别別非勿莫"),
    "yue": frozenset("唔冇不無未咪"),
    "de": _words("nicht nichts nie niemals niemand kein keine keinen keinem keiner keines ohne"),
    "fr": _words("pas non jamais rien aucun aucune sans"),
    "es": _words("no nunca jamás nada nadie ningún ninguna ninguno sin"),
    "pt": _words("não nunca jamais nada ninguém nenhum nenhuma sem"),
    "it": _words("non mai niente nulla nessuno nessuna senza"),
    "nl": _words("niet niets nooit niemand geen zonder"),
    "da": _words("ikke aldrig ingen intet uden"),
    "sv": _words("inte aldrig ingen inget inga utan"),
    "pl": _words("nie nigdy nic nikt bez"),
    "ru": _words("не нет никогда ничего никто без"),
}
NEGATING_PREFIXES = {"en": ("un", "im", "ir", "il", "dis", "non"), "de": ("un",)}
LIGHT_WORDS = {
    "en": _words("""
        a an the and or but nor of to in on at by for from with into onto as than that this it its is am are was were be
        been has have had do does did will would shall i you he she we they me him her us them my your his our their
        there so if then i'm i'd i'll i've it's he's she's we're we'd we'll we've you're you'd you'll you've they're
        they'd they'll they've he'd she'd he'll she'll that's there's
        point o'clock percent dollar dollars cent cents pound pounds penny pence euro euros
    """),  # the last line has the words that Whisper writes as signs
    "zh": frozenset("的地得了着著啊呀吗嗎呢吧儿兒嗯哦点點分之元块塊"),
}
# Whisper leaves these out on purpose.
FILLERS = _words("oh o ooh ah aha eh er erm uh um hm hmm mm mmm ha huh ugh sh shh psst tsk ahem")
# Both texts are brought into one of the forms that mean the same.
SPOKEN_FORMS: dict[str, Rules] = {
    "en": (
        (r"(?i)\b(?:can't|cannot)\b", "can not"),
        (r"(?i)\bwon't\b", "will not"),
        (r"(?i)\bshan't\b", "shall not"),
        (r"(?i)n't\b", " not"),
        (r"(?i)\b([a-z])(?:-\1)+(?=[a-z])", r"\1"),  # a stammer
        (r"\b[Nn]ought\b|\boh(?=[ -](?:oh|one|two|three|four|five|six|seven|eight|nine)\b)", "zero"),
        (r"(?i)\band a half\b", "point five"),
        (r"\be\.g\.", "for example"),
        (r"\bi\.e\.", "that is"),
        (r"(?i)\bgonna\b", "going to"),
        (r"(?i)\bwanna\b", "want to"),
        (r"(?i)\bok\b", "okay"),
        (r"(?i)\b(?:one|a)[ -](?=(?:hundred|thousand|million|billion)\b)", ""),
        (r"\bMr\b\.?", "Mister"),
        (r"\bMrs\b\.?", "Missus"),
        (r"\bDr\b\.?", "Doctor"),
        (r"\bProf\b\.?", "Professor"),
        (r"\bSt\b\.?(?= [A-Z])", "Saint"),
        (r"\bSt\b\.?", "Street"),
        (r"\bNo\. ?(?=\d)|#(?=\d)", "number "),
        (r"\bvs\b\.?", "versus"),
        (r"\betc\b", "et cetera"),
        (r"(?<=\d)[:.]00(?!\d)", ""),
        (r"(?i)\bper cent\b", "percent"),
        (r"\+", " plus "),
        (r"(?<![^\s(])[-−](?=\d)", "minus "),
    ),
    "zh": (("[两兩]", "二"), ("幺", "一"), ("〇", "零"), ("百分之", ""), (r"(?<=\d):00(?!\d)", "")),
}
# Metaphone goes by the letters, and these words do not sound as they are spelled.
ENGLISH_RESPELLINGS = {
    "one": "won", "once": "wunce", "two": "too", "eight": "ate", "hour": "our", "hours": "ours", "heir": "air",
    "whole": "hole", "who": "hoo", "whose": "hooz", "whom": "hoom", "quay": "key", "colonel": "kernel",
    "aisle": "ile", "isle": "ile", "sword": "sord", "choir": "kwire", "ewe": "you", "eye": "i", "aye": "i",
}  # fmt: skip
DOUBLED_LETTERS: Rules = ((r"(\D)\1+", r"\1"),)
# Sounds that speakers and Whisper often confuse become one.
SOUND_RULES: dict[str, Rules] = {
    "en": (("[AEIOU]", "A"), ("B", "P"), *DOUBLED_LETTERS),
    "zh": (("([zcs])h", r"\1"), ("ng", "n")),
}
NUMBERS_WITH_NAMES = (*range(101), 1000, 10**4, 10**6, 10**8, 10**9)


@functools.cache
def number_words(language: str) -> frozenset[str]:
    """The words that numbers are made of."""
    if language in ("zh", "yue", "ja"):
        return frozenset("零二三四五六七八九十百千万萬亿億一")
    names = {
        spelling.casefold().split()[-1]
        for value in NUMBERS_WITH_NAMES
        for form in ("CARDINAL", "ORDINAL")
        for spelling in spellings(value, language, form)
    }
    # In most languages the word for 1 is also the article.
    articles = () if language == "en" else spellings(1, language, "CARDINAL")
    return frozenset(names.difference(articles))
