"""Reads a file of HTML: a book on one page, a word processor's export, or a page saved from the web."""

import re

from . import gutenberg
from .blocks import Kind
from .document import Document
from .elements import BLOCK_TAGS, Element, decode_markup, parse_html
from .markup import read_paragraphs
from .matter import leave_out_apparatus, leave_out_lists_of_links
from .outline import sections_by_headings, with_lone_headings_joined
from .roles import roles_of

MIN_MAIN_SHARE = 0.25  # of the page's text. A smaller article is a teaser or a comment
MAX_FURNITURE_SHARE = 0.6
FURNITURE_TAGS = ("footer", "label")
FURNITURE_NAME = re.compile(
    r"(?:(?:site|main|page|global|social)[-_]?)?"
    r"(?:comments|sidebar|share|sharing|related|footer|menu|nav|navbar|breadcrumbs?|cookies?|ads?|complementary)"
    r"(?:[-_](?:area|list|box|bar|buttons|links|tools|posts|container|wrapper|section|banner))?"
)


def read_html(data: bytes, file_name: str, name: str, encoding: str = "auto") -> Document:
    """`name` is the title of a page that states none."""
    root = parse_html(decode_markup(data, file_name, encoding), file_name)
    _leave_out_furniture(root)
    _leave_out_surroundings(root)
    paragraphs = read_paragraphs(root, file_name)
    leave_out_apparatus(paragraphs)
    leave_out_lists_of_links(paragraphs, Kind.NAVIGATION)

    stated = {meta.get("name") or meta.get("property"): meta.get("content") for meta in root.walk()}
    stated = {key.lower(): value.strip() for key, value in stated.items()}
    licensed = gutenberg.take_apart("\n".join(each.text for each in paragraphs if each.kind is Kind.LICENCE))
    title_element, html = root.find("title") or Element("title"), root.find("html") or root
    return Document.of(
        with_lone_headings_joined(sections_by_headings(paragraphs)),
        stated.get("dc.title") or stated.get("og:title") or licensed.title or title_element.text() or name,
        stated.get("dc.creator") or stated.get("author") or licensed.author,
        html.get("lang"),
    )


def _leave_out_furniture(root: Element) -> None:
    """A page with scripts comes from a site, whose markup names its menus, advertisements and comments."""
    if not root.find("script"):
        return
    page_length = len(root.text())
    waiting = [root]
    while waiting:
        element = waiting.pop()
        names = f"{element.get('id')} {element.get('class')} {element.get('role')}".lower().split()
        is_furniture = element.tag in FURNITURE_TAGS or any(map(FURNITURE_NAME.fullmatch, names))
        # The box around a whole page may have such a name too, as in "sidebar-left".
        if is_furniture and not element.find("h1") and len(element.text()) < MAX_FURNITURE_SHARE * page_length:
            element.left_out_as = Kind.NAVIGATION
        else:
            waiting += element.elements()


def _leave_out_surroundings(root: Element) -> None:
    """Leaves out all that lies outside the page's main part, except for its headline."""
    main = _main_part(root)
    if main is root:
        return
    parents = {child: element for element in root.walk() for child in element.elements()}
    inner = main
    lacks_headline = not main.find("h1")
    while inner is not root:
        for sibling in parents[inner].elements():
            is_headline = lacks_headline and sibling.tag in BLOCK_TAGS and _is_headline(sibling)
            if sibling is not inner and sibling.tag != "head" and not is_headline:
                sibling.left_out_as = Kind.NAVIGATION
        inner = parents[inner]


def _is_headline(element: Element) -> bool:
    heading = element.find("h1")
    return heading is not None and heading.text() == element.text() and not heading.find("a")


def _main_part(root: Element) -> Element:
    """The page's `main`, or the one `article` that holds most of that."""
    main = next((each for each in root.walk() if each.tag == "main" or "main" in roles_of(each)), root)
    if len(main.text()) < MIN_MAIN_SHARE * len(root.text()):
        main = root
    articles = [element for element in main.walk() if element.tag == "article"]
    if len(articles) == 1 and len(articles[0].text()) >= 2 * MIN_MAIN_SHARE * len(main.text()):
        return articles[0]
    return main
