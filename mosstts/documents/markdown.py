"""Reads Markdown by turning it into HTML."""

import html
import re
from collections.abc import Sequence
from typing import Any

from ..core.errors import InputError, require_package
from ..text.marks import EMPHASIS
from ..text.rules import Rules, apply_rules
from ..text.split import CJK
from .blocks import Block, Kind
from .document import Document, Section
from .elements import UNSEEN_TAGS, parse_html
from .markup import read_paragraphs
from .matter import leave_out_lists_of_links
from .notes import leave_out_notes
from .outline import sections_by_headings

MAX_CHARACTERS = 10_000_000
MAX_MARKS = 1_000_000  # each may cost the parser a token
MARKS = "*_`~[<>|&\\\n"
MAX_TOKENS_PER_CHARACTER = 4  # only the cells that the parser adds to a table's short rows give more
SPARE_TOKENS = 50_000
MAX_ADDRESS_CHARACTERS = 200  # one address may be repeated by any number of links
# The parser's time grows faster than a paragraph does.
MAX_PARAGRAPH_CHARACTERS = 200_000
MAX_NESTING = 40  # the parser drops what lies deeper

# YAML or TOML. Each line can match in one way only, since alternatives that overlap would take exponential time.
FRONT_MATTER = re.compile(
    r"\A\s*(?:---[ \t]*\n(?:(?:#.*|[ \t]*)\n)*\w[\w -]*:.*\n(?:(?:(?:\w[\w -]*:|[ \t#-]).*)?\n){0,500}?(?:---|\.\.\.)"
    r"|\+\+\+[ \t]*\n(?:.*\n){0,500}?\+\+\+)[ \t]*(?:\n|\Z)"
)
# The parser would search for the end of each of these from its start.
UNCLOSED_NOTE_MARK = re.compile(r"\[(?=\^[^\] \n]{100})")
FIELD = re.compile(r"^(title|author|lang)(?::| ?=)(.*)", re.MULTILINE)
TAG_START = re.compile(r"</?([A-Za-z][A-Za-z0-9]*)(?=[\s/>])")
# A site generator's own element, as in MDX. Words in angle brackets have no attributes, and are never closed.
COMPONENT_TAG = re.compile(r"<([A-Za-z][\w.-]{0,40})\s+[\w:-]{1,40}=[\"'{]|</([A-Za-z][\w.-]{0,40})>")
NEWER_TAGS = {"main", "picture", "source", "svg", "path", "g", "math", "mi", "mn", "mo", "mrow", "mfrac", "msup", "rb"}
# What pandoc, GitHub, Obsidian and Hugo add to Markdown.
EXTENSIONS: Rules = (
    (r"\{(?:[#.][\w:-]+ ?){1,9}\}$|\{-\}$|^:{3,9}(?: ?\{[^{}]{0,200}\}| ?[\w-]{1,40})?$", ""),
    (r"^\[[ xX]\] |^\[TOC\]$|!\[\[[^\[\]]{1,200}\]\]|\{\{[<%][^{}]{0,300}[>%]\}\}", ""),
    (r"^\[!(\w{1,20})\]", r"\1"),
    (r"\[\[(?:[^\[\]|]{1,200}\|)?([^\[\]|]{1,200})\]\]", r"\1"),
)
NOTE_RULES = {
    "footnote_reference_open": '<aside role="doc-footnote">',
    "footnote_reference_close": "</aside>",
}


def read_markdown(markdown: str, file_name: str, name: str) -> Document:
    """`name` is the title of a document that states none."""
    if len(markdown) > MAX_CHARACTERS or sum(map(markdown.count, MARKS)) > MAX_MARKS:
        raise InputError(
            f"{file_name} has more than {MAX_CHARACTERS:,} characters, or {MAX_MARKS:,} marks and line ends. "
            "Split it, or save it as TXT."
        )
    found = FRONT_MATTER.match(markdown)
    front_matter = found[0] if found else ""
    fields = {key: value.strip(" \"'[]") for key, value in FIELD.findall(front_matter)}

    paragraphs = read_paragraphs(parse_html(_to_html(markdown[len(front_matter) :], file_name), file_name), file_name)
    leave_out_notes(paragraphs)
    leave_out_lists_of_links(paragraphs, Kind.CONTENTS)
    sections = [Section("", [Block(Kind.FRONT_MATTER, front_matter)]), *sections_by_headings(paragraphs)]
    return Document.of(sections, fields.get("title") or name, fields.get("author", ""), fields.get("lang", ""))


def _to_html(markdown: str, file_name: str) -> str:
    markdown_it = require_package("markdown_it", "markdown-it-py", "Markdown")
    footnotes = require_package("mdit_py_plugins.footnote", "mdit-py-plugins", "Markdown")
    parser = markdown_it.MarkdownIt("commonmark", {"breaks": True, "maxNesting": MAX_NESTING})
    parser.enable(["table", "strikethrough"])
    parser.disable("code")  # in a book, indented lines are verse
    parser.use(footnotes.footnote_plugin, inline=False, move_to_end=False, always_match_refs=True)
    components = {(found[1] or found[2]).lower() for found in COMPONENT_TAG.finditer(markdown)}
    parser.block.ruler.before("table", "limits", lambda state, line, *_: _check_tables(state, line, file_name))
    parser.core.ruler.before("inline", "limits", lambda state: _check_limits(state.tokens, file_name))
    parser.core.ruler.push("speech", lambda state: _prepare(state.tokens, components))
    try:
        return parser.render(UNCLOSED_NOTE_MARK.sub(r"\\[", markdown))
    except RecursionError:
        raise _too_deep(file_name) from None


def _check_tables(state: Any, line: int, file_name: str) -> bool:
    """A rule that runs before each block, and matches none."""
    if len(state.tokens) > SPARE_TOKENS + MAX_TOKENS_PER_CHARACTER * state.bMarks[line]:
        raise InputError(f"{file_name} has huge tables of mostly empty cells. Remove them, or save it as TXT.")
    return False


def _check_limits(tokens: Sequence[Any], file_name: str) -> None:
    for token in tokens:
        if token.level >= MAX_NESTING - 1:
            raise _too_deep(file_name)
        if token.type == "inline" and len(token.content) > MAX_PARAGRAPH_CHARACTERS:
            raise InputError(
                f"{file_name} has a paragraph of more than {MAX_PARAGRAPH_CHARACTERS:,} characters. "
                "Put empty lines between its paragraphs, or save it as TXT."
            )


def _too_deep(file_name: str) -> InputError:
    return InputError(f"{file_name} nests its lists, quotations or notes too deeply. Save it as TXT.")


def _prepare(tokens: Sequence[Any], components: set[str]) -> None:
    """Rewrites the tokens whose usual HTML would lose words, or show marks."""
    first_numbers: dict[int, str] = {}  # of the open numbered lists, by level
    for token in tokens:
        if token.type == "ordered_list_open":
            first_numbers.pop(token.level + 1, None)
        elif token.type == "list_item_open" and token.info:
            # A year that opens a paragraph keeps its value. A list that repeats "1." is counted.
            if first_numbers.get(token.level) != token.info:
                token.attrSet("value", token.info)
            first_numbers.setdefault(token.level, token.info)
        elif token.type in NOTE_RULES:
            token.type, token.content = "html_block", NOTE_RULES[token.type]
        elif token.type == "html_block":
            token.content = _with_only_real_tags(token.content, components, is_inline=False)
        for child in token.children or ():
            _prepare_inline(child, components)


def _prepare_inline(token: Any, components: set[str]) -> None:
    if token.type in ("link_open", "image"):
        token.attrs = {name: value[:MAX_ADDRESS_CHARACTERS] for name, value in token.attrs.items()}
    elif token.type == "html_inline":
        token.content = _with_only_real_tags(token.content, components, is_inline=True)
    elif token.type == "footnote_ref":
        token.type = "html_inline"
        token.content = f'<span role="doc-noteref">{html.escape(token.meta["label"])}</span>'
    elif token.type == "text":
        token.content = apply_rules(EXTENSIONS, token.content)
        if re.search(f"[{CJK}]", token.content):
            # CommonMark sees no emphasis between a letter and a quotation mark, where Chinese has no space.
            token.content = apply_rules(EMPHASIS, token.content)


def _with_only_real_tags(markup: str, components: set[str], is_inline: bool) -> str:
    """Keeps words in angle brackets, such as <laughs>, and a tag that a sentence only mentions, such as <title>."""
    known_tags = require_package("lxml.html.defs", "lxml", "Markdown").tags

    def as_tag_or_text(start: re.Match[str]) -> str:
        tag = start[1].lower()
        swallows_text = is_inline and (tag in UNSEEN_TAGS - {"rp"} or tag in ("textarea", "select", "nav"))
        is_tag = (tag in known_tags or tag in NEWER_TAGS or tag in components) and not swallows_text
        return start[0] if is_tag else html.escape(start[0])

    return TAG_START.sub(as_tag_or_text, markup)
