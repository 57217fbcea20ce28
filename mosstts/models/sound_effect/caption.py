"""The clean-up that SoundEffect v2.0 applies to a description before it is tokenized."""

import html


def clean_caption(text: str) -> str:
    """Decode HTML entities twice, repair the text with ftfy and collapse white space, as the official code does."""
    import ftfy

    unescaped = html.unescape(html.unescape(text))
    return " ".join(ftfy.fix_text(unescaped).split())
