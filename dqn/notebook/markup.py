"""HTML for a notebook's cell. It is built as a tree, whose serialiser escapes all text."""

import base64
from collections.abc import Mapping
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

from dqn.text import printable

MOST_FILM_BYTES = 20_000_000  # a film that is shown is saved inside the notebook


def container() -> Element:
    """Its classes stop Jupyter from typesetting a name that has dollar signs."""
    return Element("div", {"class": "tex2jax_ignore mathjax_ignore"})


def as_html(element: Element) -> str:
    return tostring(element, "unicode", method="html")


def data_uri(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def card(facts: Mapping[str, str], png: bytes | None) -> str:
    """A table of facts above a plot."""
    root = container()
    table = SubElement(root, "table")
    for fact in facts.items():
        row = SubElement(table, "tr")
        for tag, text in zip(("th", "td"), fact, strict=True):
            SubElement(row, tag, style="text-align: left; padding-right: 1em").text = printable(
                text
            )
    if png is not None:
        SubElement(root, "img", src=data_uri(png, "image/png"), alt="Returns by step")
    return as_html(root)


def progress(done: int, total: int, text: str) -> str:
    root = container()
    SubElement(root, "progress", value=str(min(done, total)), max=str(total)).tail = f" {text}"
    return as_html(root)


def film(path: Path, caption: str) -> str:
    """The file's content is embedded, since a browser cannot read the kernel's disk."""
    root = container()
    if not path.is_file():
        caption += " The file is no longer there."
    elif path.stat().st_size > MOST_FILM_BYTES:
        caption += " It is too large to show here: open the file, or film fewer steps."
    elif path.suffix.lower() == ".gif":
        SubElement(root, "img", src=data_uri(path.read_bytes(), "image/gif"), alt="An episode")
    else:
        SubElement(root, "video", src=data_uri(path.read_bytes(), "video/mp4"), controls="")
    SubElement(root, "p").text = printable(caption)
    return as_html(root)
