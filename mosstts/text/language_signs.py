"""Tells Chatterbox Multilingual's languages apart, by their writing systems and their most common words."""

import re
from collections import defaultdict
from typing import NamedTuple

from .guessing import ENGLISH_WORDS, EXAMINED_CHARACTERS, NEUTRAL_WORDS, WORD
from .languages import NAMES
from .tags import TAG_SHAPE

# A character of the first three stands for a syllable or a word, so it counts as that many letters.
WRITING_SYSTEMS = {
    "zh": (re.compile("[\u3400-\u9fff]"), 3),
    "ja": (re.compile("[\u3040-\u30ff]"), 3),
    "ko": (re.compile("[\u1100-\u11ff\uac00-\ud7a3]"), 3),
    "ar": (re.compile("[\u0620-\u06d3]"), 1),
    "el": (re.compile("[\u0370-\u03ff]"), 1),
    "he": (re.compile("[\u05d0-\u05ea]"), 1),
    "hi": (re.compile("[\u0900-\u097f]"), 1),
    "ru": (re.compile("[\u0400-\u04ff]"), 1),
}
LATIN_LETTER = re.compile("[A-Za-z\u00c0-\u024f]")
MIN_KANA_SHARE = 0.1  # of the Chinese characters and kana together, in Japanese
# English comes first, and so wins a tie.
COMMON_WORDS = {
    "en": " ".join(ENGLISH_WORDS | NEUTRAL_WORDS) + " hi hey oh okay well like know see come go will world morning",
    "da": "og i at det er en til på de med ikke jeg du han hun vi har var af for som hvad noget meget mig dig hej tak",
    "de": "der die das und ist nicht ich sie es ein eine zu den mit von auf für auch wie wir du er war was in im dem "
    "so an ja nein hallo danke guten bitte heute geht",
    "es": "el la los las de que y en un una es no por con para se lo su al del me a muy pero como está hola gracias sí "
    "buenos días qué yo hoy",
    "fi": "ja on ei se että hän oli minä sinä mutta kun niin tämä ovat olen mitä kuin myös hei kiitos hyvää tänään",
    "fr": "le la les de des du et est un une que qui je tu il elle nous vous pas ne dans pour ce sur avec en a à on me "
    "au l d c j qu très bien ça bonjour merci oui",
    "it": "il lo la le gli di che e è un una non per con sono in a del della si mi ma come io questo molto ciao grazie "
    "buongiorno oggi",
    "ms": "yang dan di ini itu untuk dengan tidak saya ada dari ke akan kami anda apa dia pada selamat terima kasih",
    "nl": "de het een en van ik je is dat niet op te zijn met voor er maar ook we hij ze in was wat hoe naar hallo "
    "dank goedemorgen vandaag",
    "no": "og i å det er en til på de med ikke jeg du han hun vi har var av for som hva noe mye meg deg hei takk",
    "pl": "i w nie na się z to że jest do jak ale co tak po o ja a jestem bardzo czy dzień dobry dziękuję cześć",
    "pt": "o a os as de que e do da em um uma não para com é no na se por eu você muito mas como está olá obrigado "
    "obrigada bom hoje",
    "sv": "och i att det är en till på de med inte jag du han hon vi har var av för som vad något mycket ett hej tack",
    "sw": "na ya wa kwa ni katika za la kuwa hii sana mimi wewe yeye lakini habari asante karibu leo yako",
    "tr": "ve bir bu da de için ile ne çok ben sen o değil var mi gibi ama daha merhaba teşekkür evet nasılsın bugün",
}
OWN_LETTERS = {
    "da": "æøå", "de": "äöüß", "es": "ñáíóúé", "fi": "äö", "fr": "çéèêàùœ", "it": "àèìòù", "no": "æøå",
    "pl": "ąćęłńśźż", "pt": "ãõçáéêíóú", "sv": "åäö", "tr": "çğıöşü",
}  # fmt: skip
LETTER_WEIGHT = 0.5  # beside a word's
MIN_SURE_SCORE = 1.5
MIN_SURE_LEAD = 1.2  # the ratio of the best score to the next


class Guess(NamedTuple):
    name: str | None  # such as French. None: nothing in the text tells
    is_sure: bool


def tell_language(text: str) -> Guess:
    text = TAG_SHAPE.sub(" ", text[:EXAMINED_CHARACTERS])
    sizes = {code: weight * len(letter.findall(text)) for code, (letter, weight) in WRITING_SYSTEMS.items()}
    if sizes["ja"] > MIN_KANA_SHARE * (sizes["ja"] + sizes["zh"]):
        sizes["ja"] += sizes.pop("zh")
    code = max(sizes, key=sizes.__getitem__)
    if sizes[code] > len(LATIN_LETTER.findall(text)):
        return Guess(NAMES[code], True)
    return _by_words(text.lower())


def language_of_piece(piece: str, usual: str) -> str:
    """A piece has the language of its whole text, unless it is plainly in another."""
    name, is_sure = tell_language(piece)
    if name is None or not is_sure or (name, usual) == ("Chinese", "Japanese"):  # a heading may have no kana
        return usual
    return name


def _by_words(text: str) -> Guess:
    """A sign that several languages have is shared among them."""
    scores = dict.fromkeys(COMMON_WORDS, 0.0)
    for signs, owners, weight in ((WORD.findall(text), _WORD_OWNERS, 1.0), (text, _LETTER_OWNERS, LETTER_WEIGHT)):
        for sign in signs:
            for code in owners.get(sign, ()):
                scores[code] += weight / len(owners[sign])
    best, second, *_ = sorted(scores, key=scores.__getitem__, reverse=True)
    if not scores[best]:
        return Guess(None, False)
    return Guess(NAMES[best], scores[best] >= max(MIN_SURE_SCORE, MIN_SURE_LEAD * scores[second]))


def _owners(signs: dict[str, set[str]]) -> dict[str, list[str]]:
    owners = defaultdict(list)
    for code, own in signs.items():
        for sign in own:
            owners[sign].append(code)
    return dict(owners)


_WORD_OWNERS = _owners({code: set(words.split()) for code, words in COMMON_WORDS.items()})
_LETTER_OWNERS = _owners({code: set(letters) for code, letters in OWN_LETTERS.items()})
