"""Writes EPUB and Word files with the parts that the tests vary."""

import io
import zipfile

from PIL import Image

from .documents import CONTAINER

WORD_NAMESPACES = (
    'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main" '
    'xmlns:m="http://schemas.openxmlformats.org/officeDocument/2006/math" '
    'xmlns:mc="http://schemas.openxmlformats.org/markup-compatibility/2006"'
)
RELATIONSHIP_TYPE = "http://schemas.openxmlformats.org/officeDocument/2006/relationships/"
WORD_STYLES = {"H1": "heading 1", "H2": "heading 2", "Title": "Title", "Toc": "toc 1"}


def write_zip(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


def epub_files(pages, contents=(), version=3, package="", items=""):
    """`pages` maps a name to a body. A line of `contents` is a title, a link, and the lines under it."""

    def as_list(lines):
        rows = (f'<li><a href="{link}">{title}</a>{as_list(inner)}</li>' for title, link, *inner in lines)
        return f"<ol>{''.join(rows)}</ol>" if lines else ""

    def as_points(lines):
        return "".join(
            f'<navPoint><navLabel><text>{title}</text></navLabel><content src="{link}"/>{as_points(inner)}</navPoint>'
            for title, link, *inner in lines
        )

    files = {f"OPS/{name}": f"<html><head><title/></head><body>{body}</body></html>" for name, body in pages.items()}
    items += "".join(f'<item id="{name}" href="{name}" media-type="application/xhtml+xml"/>' for name in pages)
    if version == 3:
        items += '<item id="nav" href="nav.xhtml" properties="nav"/>'
        files["OPS/nav.xhtml"] = f'<nav epub:type="toc">{as_list(contents)}</nav>'
    else:
        items += '<item id="ncx" href="toc.ncx"/>'
        files["OPS/toc.ncx"] = f"<ncx><navMap>{as_points(contents)}</navMap></ncx>"
    spine = "".join(f'<itemref idref="{name}"/>' for name in pages)
    files["OPS/book.opf"] = f"<package>{package}<manifest>{items}</manifest><spine>{spine}</spine></package>"
    return {"META-INF/container.xml": CONTAINER, **files}


def word_files(body, styles="", **parts):
    """`parts` has the content of further parts, such as `footnotes`."""

    def relationships(targets):
        rows = (f'<Relationship Id="{kind}" Type="{RELATIONSHIP_TYPE}{kind}" Target="{to}"/>' for kind, to in targets)
        namespace = "http://schemas.openxmlformats.org/package/2006/relationships"
        return f'<Relationships xmlns="{namespace}">{"".join(rows)}</Relationships>'

    for style_id, name in WORD_STYLES.items():
        styles += f'<w:style w:styleId="{style_id}"><w:name w:val="{name}"/></w:style>'
    parts["styles"] = styles
    types = "".join(
        f'<Override PartName="/word/{name}.xml" '
        f'ContentType="application/vnd.openxmlformats-officedocument.wordprocessingml.{kind}+xml"/>'
        for name, kind in [("document", "document.main"), *((name, name) for name in parts)]
    )
    targets = [*((name, f"{name}.xml") for name in parts), ("image", "../NULL")]  # as Word leaves a lost picture
    return {
        "[Content_Types].xml": f'<Types xmlns="http://schemas.openxmlformats.org/package/2006/content-types">{types}</Types>',
        "_rels/.rels": relationships([("officeDocument", "word/document.xml")]),
        "word/_rels/document.xml.rels": relationships(targets),
        "word/document.xml": f"<w:document {WORD_NAMESPACES}><w:body>{body}</w:body></w:document>",
        **{f"word/{name}.xml": f"<w:{name} {WORD_NAMESPACES}>{xml}</w:{name}>" for name, xml in parts.items()},
    }


def run(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def paragraph(content, style="", properties=""):
    """`content` is a text or the XML of runs."""
    content = content if content.startswith("<") else run(content)
    return f'<w:p><w:pPr><w:pStyle w:val="{style}"/>{properties}</w:pPr>{content}</w:p>'


def picture(colour, kind="PNG"):
    data = io.BytesIO()
    Image.new("RGB", (64, 64), colour).save(data, kind)
    return data.getvalue()


def write_novel(path, cover=None):
    """An EPUB in Demo's words, with a title, an author, a cover, quoted speech, and markup typed into a heading."""
    pages = {
        "one.xhtml": "<h1>One</h1><p>Hello world, this is a test.</p><p>“Good morning, how are you?”</p>",
        "two.xhtml": "<h1>Two</h1><p>This is the voice today. “Thank you.”</p><pre><code>print(1)</code></pre>",
        "three.xhtml": "<h1>Three &lt;img src=x&gt;</h1><p>Hello again.</p>",
    }
    metadata = (
        '<metadata xmlns:dc="http://purl.org/dc/elements/1.1/"><dc:title>Grüße 你好</dc:title>'
        "<dc:creator>Anonymous</dc:creator></metadata>"
    )
    item = '<item id="cover" href="cover.png" media-type="image/png" properties="cover-image"/>'
    files = epub_files(pages, package=metadata, items=item)
    return write_zip(path, {**files, "OPS/cover.png": cover or picture("red")})
