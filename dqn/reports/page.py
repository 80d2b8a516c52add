"""The report as one HTML page, with no script and nothing to fetch, and its lead for a notebook.

It is built as a tree, whose serialiser escapes all text.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

from dqn.notebook import markup
from dqn.reports import findings
from dqn.reports.figures import Picture
from dqn.reports.results import Results
from dqn.reports.status import tally
from dqn.reports.tables import Row, tables_of
from dqn.text import counted, number, printable

POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
PIXELS_PER_INCH = 120
INLINE_FIGURES = ("scores", "steps", "evaluation")
SCORES = "A run's score is the mean return of its last evaluation. Bold is the mean over seeds."
SCALES = {
    "human-normalised score": "0 is random play and 1 a human, as tabulated by DeepMind's dqn_zoo.",
    "range-normalised score": "Each environment's scale from 0 to 1 covers its final scores, an "
    "untrained agent's return and zero, so these figures compare only with each other.",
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


def inline(sections: Sequence[tuple[Results, dict[str, Picture]]], notes: Sequence[str]) -> str:
    """The scores, findings, notes and curves. It has no style sheet, which would leak out."""
    body = markup.container()
    _notes(body, notes)
    for results, pictures in sections:
        _lead(body, results, pictures)
    _add(body, "p", "report.write() saves the whole report, with its aggregates and PDF figures.")
    return markup.as_html(body)


def _lead(body: Element, results: Results, pictures: dict[str, Picture]) -> None:
    _add(body, "h2", results.section.title)
    if sentences := findings.sentences(results):
        listing = SubElement(body, "ul", {"class": "findings"})
        for sentence in sentences:
            _add(listing, "li", sentence)
    if results.scores:
        _scores(body, results)
        _add(body, "p", f"{SCORES} {findings.METHOD if sentences else ''}", "aside")
        _figures(body, pictures, "scores")
    _notes(body, results.notes)
    if results.curves:
        _add(body, "h3", "Learning curves")
        _figures(body, pictures, "steps", "evaluation", "seconds")


def _scores(parent: Element, results: Results) -> None:
    groups = dict.fromkeys(group for group, _ in results.scores)
    table = _table(parent, ("Environment", *groups), [])
    for task, scores in results.by_task.items():
        line = SubElement(table, "tr")
        _add(line, "td", task)
        for group in groups:
            cell = SubElement(line, "td")
            if group in scores:
                _add(cell, "strong", number(scores[group].mean()))
                _add(cell, "span", f" ({findings.spread(scores[group])})", "aside")


def _figures(parent: Element, pictures: dict[str, Picture], *names: str) -> None:
    for png, inches, caption in (pictures[name] for name in names if name in pictures):
        figure, width = SubElement(parent, "figure"), f"{inches * PIXELS_PER_INCH:.0f}"
        SubElement(figure, "img", src=markup.data_uri(png, "image/png"), alt=caption, width=width)
        _add(figure, "figcaption", caption)


def _section(body: Element, results: Results, pictures: dict[str, Picture]) -> None:
    tables = tables_of(results)
    _lead(body, results, pictures)
    if results.aggregates:
        _add(body, "h3", "Overall")
        over = counted(len(results.shared_tasks), "environment")
        _add(body, "p", f"The {results.scale} over {over}. {SCALES[results.scale]}", "aside")
        _pivot(body, "Group", tables["aggregates"], "group", "statistic", "value")
        if results.ranges:
            ends = [(task, *map(number, results.ranges[task])) for task in results.shared_tasks]
            _table(_folded(body, "The scales"), ("Environment", "Score at 0", "Score at 1"), ends)
        _figures(body, pictures, "aggregates", "profiles", "improvement")
    if pairs := tables["improvement"]:
        rows = [(row["group"], row["over"], with_interval(row, "probability")) for row in pairs]
        _table(body, ("Group", "Over", "Probability of improvement"), rows)
    if human := [row for row in tables["scores"] if row["human_normalised"] is not None]:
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


def _table(parent: Element, header: Sequence[str], rows: Iterable[Sequence[str | None]]) -> Element:
    table = SubElement(SubElement(parent, "div", {"class": "scroll"}), "table")
    for tag, cells in (("th", header), *(("td", row) for row in rows)):
        line = SubElement(table, "tr")
        for cell in cells:
            _add(line, tag, cell)
    return table


def _pivot(parent: Element, corner: str, rows: list[Row], down: str, across: str, of: str) -> None:
    cells = {(row[down], row[across]): with_interval(row, of) for row in rows}
    names, columns = (dict.fromkeys(row[key] for row in rows) for key in (down, across))
    lines = [(name, *(cells.get((name, column)) for column in columns)) for name in names]
    _table(parent, (corner, *columns), lines)
