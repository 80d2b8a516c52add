"""Write tutorial.ipynb from tutorial.md: python docs/make_tutorial.py

With `--run DIRECTORY`, also run it in a kernel there, and redraw the page's figures.
"""

import argparse
import base64
import re
from pathlib import Path

import nbclient
import nbformat
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

DOCS = Path(__file__).parent
# A block marked `py` quotes the source, and stays text. A figure after a block is that block's.
CODE = re.compile(r"```python\n(.*?)\n```\n(?:\n!\[[^\n]*\]\((\S+)\)\n)?", re.DOTALL)


def notebook():
    first, *rest = CODE.split((DOCS / "tutorial.md").read_text(encoding="utf-8"))
    cells = [new_markdown_cell(first.strip())]
    for code, figure, text in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
        cells += [
            new_code_cell(code, metadata={"figure": figure} if figure else {}),
            new_markdown_cell(text.strip()),
        ]
    for number, cell in enumerate(cells):
        cell.id = str(number)
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    return new_notebook(cells=cells, metadata={"kernelspec": kernel})


def run(directory):
    directory.mkdir(parents=True, exist_ok=True)
    done = nbclient.execute(notebook(), cwd=directory)
    nbformat.write(done, directory / "tutorial.ipynb")
    for cell in done.cells:
        if figure := cell.metadata.get("figure"):
            (DOCS / figure).write_bytes(base64.b64decode(cell.outputs[-1].data["image/png"]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--run", type=Path, metavar="DIRECTORY")
    nbformat.write(notebook(), DOCS / "tutorial.ipynb")
    if directory := parser.parse_args().run:
        run(directory)
