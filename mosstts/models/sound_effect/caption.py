"""The clean-up that SoundEffect v2.0 applies to a description."""

import html
import re
import unicodedata

WIDE_FORMS = re.compile("[\uff01-\uffef\ufb00-\ufb06]")
REPLACEMENTS = (
    (re.compile("[\u02bc\u2018-\u201b]"), "'"),
    (re.compile("[\u201c-\u201f]"), '"'),
    (re.compile("[\x00-\x08\x0b\x0e-\x1f\x7f\u206a-\u206f\ufeff\ufff9-\ufffc]"), ""),
)


def clean_caption(text: str) -> str:
    text = WIDE_FORMS.sub(lambda form: unicodedata.normalize("NFKC", form[0]), html.unescape(html.unescape(text)))
    for pattern, replacement in REPLACEMENTS:
        text = pattern.sub(replacement, text)
    return " ".join(unicodedata.normalize("NFC", text).split())
