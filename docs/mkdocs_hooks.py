"""Adapts the manual, which is written to be read in the repository, to the site that mkdocs builds."""

import re


def on_page_markdown(markdown: str, **_: object) -> str:
    """Keeps only the text of links to files outside docs/, because the site does not contain those files."""
    return re.sub(r"\[([^\]]+)\]\(\.\./[^)]*\)", r"\1", markdown)
