"""The marks with which people type emphasis, dashes, ruby and Markdown into plain text, and what is spoken for them.

A text may be cut between an opening mark and its closing one, so a mark is also known by its place alone.
"""

from .rules import Rules
from .split import CJK, STOPS

SPACED_WORD = rf"[^\W_{CJK}]"  # a letter or digit. Between Chinese characters, marks have no spaces around them
LINE_START = r"(?m)^[ \t]*"

LINKS: Rules = (
    (r"!\[[^\[\]\n]*\]\([^()\s]{1,2000}\)", ""),  # a picture
    (r"\[([^\[\]\n]+)\]\((?:https?://|mailto:|www\.|\.{0,2}/|#)[^)\s\[]{1,2000}\)", r"\1"),  # a link
)
MARKDOWN: Rules = (
    *LINKS,
    (rf"{LINE_START}(#{{1,6}}[ \t].*[ \t])#+[ \t]*$", r"\1"),  # the closing marks of a heading
    (rf"{LINE_START}(?:>[ \t]?)*>[ \t]+", ""),  # a quotation
    (rf"{LINE_START}(?:(?:#{{1,6}}|[*•◦▪‣])[ \t]+|[-+][ \t]+(?!\d))(?:\[[ xX]\][ \t]+)?", ""),  # a heading or an item
    (r"(?<!`)(`{1,3})([^`\n]{1,200})\1(?![`\w])", r"\2"),  # `code`
    (r"~~([^~\s](?:[^~]{0,200}[^~\s])?)~~(?!~)", r"\1"),  # ~~struck out~~
)
EMPHASIS: Rules = (
    (rf"(?<!{SPACED_WORD})(?<!\*)(\*{{1,3}})([^*\s](?:[^*]{{0,200}}[^*\s])?)\1(?!{SPACED_WORD}|\*)", r"\2"),
    (r"(?<![^\s(\"“‘«„])\*{1,3}(?=[^\W\d_]|[\"“‘«„])", ""),  # an opening mark alone
    (rf"(?<=[{STOPS},;:\"”’»])\*{{1,3}}(?![\w*])|(?<=[^\W\d_])\*\*(?![\w*])(?<=\w{{3}}\*\*)", ""),  # a closing one
    # Underscores go from either end of a word. Those of snake_case and of a blank to fill in stay.
    (rf"(?<!{SPACED_WORD})(?<!_)_{{1,3}}(?=[^\s_])|(?<=[^\s_])_{{1,3}}(?!{SPACED_WORD}|_)", ""),
)
# A typewriter's dash. Models read a comma as the pause that is meant. An option such as --help stays.
DOUBLE_HYPHENS: Rules = (
    (r"(?<=\d)--(?=\d)", "–"),
    (r"(?<=[,;:.!?])---?(?=\s*[\w\"“‘'«(])", " "),
    (r"(?<=[\w\"”’'»)])(?:---?|[ \n]---?(?=\s))(?=\s*(?:\w|[\"“‘'«(]\w))\s*", ", "),
    (r"(?<=[\w,;:.!?])-{2,8}(?![-\w>])", "—"),  # speech that breaks off, or a name that is withheld
    (rf"{LINE_START}--(?=[A-ZÀ-ÞА-Я¿¡ ])", "—"),  # the dash that opens speech in French or Spanish
)
# Japanese ruby and editors' notes, as Aozora Bunko types them. Chinese titles have the same brackets, but no kana.
RUBY: Rules = (
    (r"［＃[^［］\n]*］", ""),
    (r"[｜|]([^｜|《》\n]{1,60})《[^《》\n]{1,60}》", r"\1"),
    (r"(?<=[\u3400-\u9fff々])《[\u3041-\u30ff]{1,30}》", ""),
)
