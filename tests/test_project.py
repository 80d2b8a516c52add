"""The project's own rules: its layout, and docs that agree with the code."""

import re
import runpy
from collections import Counter
from pathlib import Path

import nbformat

ROOT = Path(__file__).parent.parent


def test_no_folder_has_more_than_15_modules():
    counts = Counter(path.parent.name for path in ROOT.glob("dqn/**/*.py"))
    assert len(counts) > 10 and max(counts.values()) <= 15, counts


def test_the_key_reference_is_current():
    page = runpy.run_path(ROOT / "docs/make_configuration.py")["page"]()
    assert (ROOT / "docs/configuration.md").read_text(encoding="utf-8") == page


def test_links_in_the_docs_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for link in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / link).exists(), f"{page.name}: {link}"


def test_the_tutorials_notebook_and_the_lines_that_it_quotes_are_current():
    notebook = runpy.run_path(ROOT / "docs/make_tutorial.py")["notebook"]()
    assert nbformat.read(ROOT / "docs/tutorial.ipynb", 4) == notebook
    page = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
    quotes = re.findall(r"\]\((\S+\.py)\)[^\]]*?```py\n(.*?)\n```", page, re.DOTALL)
    assert len(quotes) == page.count("```py\n") > 0
    for source, line in quotes:
        assert line in (ROOT / "docs" / source).read_text(encoding="utf-8")
