"""Reads a file of HTML: a book on one page, a word processor's export, or a page saved from the web."""

import re
from itertools import takewhile

from ..text.split import ends_sentence
from . import gutenberg
from .blocks import Kind
from .document import Document
from .elements import UNSEEN_TAGS, Element, decode_markup, parse_html
from .markup import read_paragraphs
from .matter import leave_out_apparatus, leave_out_lists_of_links
from .outline import sections_by_headings, with_lone_headings_joined
from .roles import roles_of

MIN_MAIN_SHARE = 0.25  # of the page's text. A smaller article is a teaser or a comment
MAX_FURNITURE_SHARE = 0.6
MIN_STORY_SHARE = 0.9  # of the prose in a site's main part, for a box to be the story itself
MIN_STORY_CHARACTERS = 500
MIN_LEAD_CHARACTERS = 100  # of prose above that box, which may be how the story opens
MIN_PROSE_SHARE = 0.6  # of the text that is no link
FURNITURE_TAGS = ("footer", "label", "form")
FURNITURE_NAME = re.compile(
    r"(?:(?:site|main|page|post|global|social|jp)[-_]?)?"
    r"(?:comments|sidebar|share|sharing|related(?:posts)?|footer|menu|nav|navbar|navigation|breadcrumbs?|cookies?|ads?|complementary)"
    r"(?:[-_](?:area|list|box|bar|buttons|links|tools|posts|container|wrapper|section|banner))?"
)
SITE_SEPARATOR = re.compile(r" [-–—|·] | ?[|_]")


def read_html(data: bytes, file_name: str, name: str, encoding: str = "auto") -> Document:
    """`name` is the title of a page that states none."""
    root = parse_html(decode_markup(data, file_name, encoding), file_name)
    main = _main_part(root)
    if root.find("script"):  # the page comes from a site
        _leave_out_furniture(root)
        main = _story_in(main)
    _leave_out_surroundings(root, main)
    paragraphs = read_paragraphs(root, file_name)
    leave_out_apparatus(paragraphs)
    leave_out_lists_of_links(paragraphs, Kind.NAVIGATION)

    stated = {meta.get("name") or meta.get("property"): meta.get("content") for meta in root.walk()}
    stated = {key.lower(): value.strip() for key, value in stated.items()}
    licensed = gutenberg.take_apart("\n".join(each.text for each in paragraphs if each.kind is Kind.LICENCE))
    html = root.find("html") or root
    return Document.of(
        with_lone_headings_joined(sections_by_headings(paragraphs)),
        stated.get("dc.title") or stated.get("og:title") or licensed.title or _title_of(root) or name,
        stated.get("dc.creator") or stated.get("author") or licensed.author,
        html.get("lang"),
    )


def _title_of(root: Element) -> str:
    """The page's title, without the name of the site that follows the headline."""
    title, headline = ((root.find(tag) or Element(tag)).text() for tag in ("title", "h1"))
    return headline if headline and SITE_SEPARATOR.match(title.removeprefix(headline)) else title


def _leave_out_furniture(root: Element) -> None:
    """A site's markup names its menus, advertisements and comments."""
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


def _leave_out_surroundings(root: Element, main: Element) -> None:
    """Leaves out all that lies outside the page's main part, except for its headline."""
    parents = {child: element for element in root.walk() for child in element.elements()}
    kept = {main, *([] if main.find("h1") else _headline_above(main, root))}
    around: set[Element] = set()
    for element in kept:
        while element is not root:
            element = parents[element]
            around.add(element)
    for element in around - kept:
        for child in element.elements():
            if child not in around and child not in kept and child.tag != "head":
                child.left_out_as = Kind.NAVIGATION


def _headline_above(main: Element, root: Element) -> list[Element]:
    """The last one, if there is any. A headline that is a link names the site."""
    above = takewhile(lambda element: element is not main, root.walk())
    return [element for element in above if element.tag == "h1" and not element.find("a")][-1:]


def _main_part(root: Element) -> Element:
    """The page's `main`, or the one `article` that holds most of that."""
    main = next((each for each in root.walk() if each.tag == "main" or "main" in roles_of(each)), root)
    if len(main.text()) < MIN_MAIN_SHARE * len(root.text()):
        main = root
    articles = [element for element in main.walk() if element.tag == "article"]
    if len(articles) == 1 and len(articles[0].text()) >= 2 * MIN_MAIN_SHARE * len(main.text()):
        return articles[0]
    return main


def _story_in(main: Element) -> Element:
    """The innermost box that holds nearly all the prose. Boxes that look alike are the sections of one story."""
    prose: dict[Element, int] = {}
    for element in reversed(list(main.walk())):
        own = _prose_characters(element) if element.tag == "p" else sum(prose[child] for child in element.elements())
        prose[element] = 0 if element.left_out_as else own
    # A text may also be set without paragraphs, and then those that there are say nothing about it.
    if prose[main] < max(MIN_STORY_CHARACTERS, MIN_PROSE_SHARE * _visible_characters(main)):
        return main
    story = main
    while story.tag != "p":
        boxes = [child for child in story.elements() if prose[child]]
        largest = max(boxes, key=prose.__getitem__)
        alike = [box for box in boxes if (box.tag, box.get("class")) == (largest.tag, largest.get("class"))]
        has_lead = any(prose[box] >= MIN_LEAD_CHARACTERS for box in boxes[: boxes.index(largest)])
        if largest.tag == "p" or len(alike) > 1 or has_lead or prose[largest] < MIN_STORY_SHARE * prose[main]:
            break
        story = largest
    return story


def _prose_characters(paragraph: Element) -> int:
    text = paragraph.text()
    return len(text) if ends_sentence(text) else 0


def _visible_characters(element: Element) -> int:
    """Of the text that is neither furniture nor a link."""
    if element.left_out_as or element.tag == "a" or element.tag in UNSEEN_TAGS:
        return 0
    return sum(
        len(child.strip()) if isinstance(child, str) else _visible_characters(child) for child in element.children
    )
