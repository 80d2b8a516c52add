"""The report as one HTML page, with no script and nothing to fetch.

It is built as a tree, whose serialiser escapes all text.
"""

import base64
from collections.abc import Iterable, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

from dqn.reports.figures import Picture
from dqn.reports.results import Results
from dqn.reports.status import tally
from dqn.reports.tables import Row, tables_of
from dqn.text import counted, number, printable

POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
PIXELS_PER_INCH = 120
SCALES = {
    "human-normalised score": "0 is random play and 1 a human, as tabulated by DeepMind's dqn_zoo.",
    "min-max normalised score": "0 is each environment's worst run in this section and 1 its "
    "best, so these figures compare only with each other.",
    "raw score": "",
}


def render(
    title: str,
    sections: Sequence[tuple[Results, dict[str, Picture]]],
    runs: Sequence[Row],
    notes: Sequence[str],
) -> str:
    html = Element("html", lang="en")
    head, body = SubElement(html, "head"), SubElement(html, "body")
    SubElement(head, "meta", charset="utf-8")
    SubElement(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    SubElement(head, "meta", {"http-equiv": "Content-Security-Policy"}, content=POLICY)
    _add(head, "title", title)
    SubElement(head, "style").text = Path(__file__).with_suffix(".css").read_text(encoding="utf-8")

    _add(body, "h1", title)
    _add(body, "p", tally(run["state"] for run in runs), "aside")
    _notes(body, notes)
    for results, pictures in sections:
        _section(body, results, pictures)
    if left_out := [run for run in runs if run["left_out"]]:
        _add(body, "h2", "Runs without a score in this report")
        rows = [(r["run"], r["state"], f"{r['steps']:,}", r["left_out"]) for r in left_out]
        _table(body, ("Run", "State", "Steps", "Why"), rows)
    rows = [(r["run"], r["group"], number(r["score"]), r["hardware"]) for r in runs]
    _table(_folded(body, "All runs"), ("Run", "Group", "Score", "Hardware"), rows)
    return "<!doctype html>\n" + tostring(html, "unicode", method="html") + "\n"


def _section(body: Element, results: Results, pictures: dict[str, Picture]) -> None:
    tables = tables_of(results)

    def figures(*names: str) -> None:
        for png, inches, caption in (pictures[name] for name in names if name in pictures):
            figure = SubElement(body, "figure")
            data = "data:image/png;base64," + base64.b64encode(png.read_bytes()).decode()
            width = f"{inches * PIXELS_PER_INCH:.0f}"
            SubElement(figure, "img", src=data, alt=caption, width=width)
            _add(figure, "figcaption", f"{caption} (figures/{png.stem}.pdf)")

    _add(body, "h2", results.section.title)
    _notes(body, results.notes)
    if results.aggregates:
        _add(body, "h3", "Overall")
        over = counted(len(results.shared_tasks), "environment")
        _add(body, "p", f"The {results.scale} over {over}. {SCALES[results.scale]}", "aside")
        _pivot(body, "Group", tables["aggregates"], "group", "statistic", "value")
        figures("aggregates", "profiles", "improvement")
    if pairs := tables["improvement"]:
        rows = [(row["group"], row["over"], with_interval(row, "probability")) for row in pairs]
        _table(body, ("Group", "Over", "Probability of improvement"), rows)
    if results.curves:
        _add(body, "h3", "Learning curves")
        figures("steps", "seconds", "evaluation")
    if scores := tables["scores"]:
        _add(body, "h3", "Final scores")
        _add(body, "p", "The last evaluation's mean over n seeds, with its 95% interval.", "aside")
        _pivot(body, "Environment", scores, "env", "group", "score")
    if human := [row for row in scores if row["human_normalised"] is not None]:
        _add(body, "h3", "Human-normalised scores")
        _pivot(body, "Game", human, "env", "group", "human_normalised")
    if settings := results.section.settings if tables["settings"] else None:
        keys = next(iter(settings.values()))
        lines = [(key, *(values[key] for values in settings.values())) for key in keys]
        _table(_folded(body, "Settings that differ"), ("Key", *settings), lines)


def with_interval(row: Row, column: str) -> str:
    low, high = (row.get(f"{column}_{end}", row[end]) for end in ("low", "high"))
    interval = "" if low is None else f" [{number(low)}, {number(high)}]"
    return number(row[column]) + interval + (f", n = {row['seeds']}" if "seeds" in row else "")


def _add(parent: Element, tag: str, text: str | None, kind: str = "") -> None:
    SubElement(parent, tag, {"class": kind} if kind else {}).text = printable(text or "")


def _notes(parent: Element, notes: Sequence[str]) -> None:
    if notes:
        listing = SubElement(parent, "ul", {"class": "notes"})
        for note in notes:
            _add(listing, "li", note)


def _folded(parent: Element, title: str) -> Element:
    details = SubElement(parent, "details")
    _add(details, "summary", title)
    return details


def _table(parent: Element, header: Sequence[str], rows: Iterable[Sequence[str | None]]) -> None:
    table = SubElement(SubElement(parent, "div", {"class": "scroll"}), "table")
    for tag, cells in (("th", header), *(("td", row) for row in rows)):
        line = SubElement(table, "tr")
        for cell in cells:
            _add(line, tag, cell)


def _pivot(parent: Element, corner: str, rows: list[Row], down: str, across: str, of: str) -> None:
    cells = {(row[down], row[across]): with_interval(row, of) for row in rows}
    names, columns = (dict.fromkeys(row[key] for row in rows) for key in (down, across))
    lines = [(name, *(cells.get((name, column)) for column in columns)) for name in names]
    _table(parent, (corner, *columns), lines)
