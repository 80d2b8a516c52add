"""`dqn report`, and `dqn.report`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from pathlib import Path

from dqn.config.compose import defaults
from dqn.config.migrations import ADDED_KEYS
from dqn.errors import BadInput
from dqn.files import write_text
from dqn.reports import figures, findings, page
from dqn.reports.grouping import ENV_HASH, INPUTS, OWN_CODE, SOURCE, arrange, listed, relabel
from dqn.reports.results import Results, analyse
from dqn.reports.tables import COLUMNS, Row, tables_of, write_csv
from dqn.runs.catalog import Entry, Settings, find_runs, read_settings, settings_of
from dqn.text import columns, counted, printable, slug


@dataclass(repr=False)
class Report:
    directory: Path
    sections: list[Results]
    runs: list[Row]
    general_notes: list[str]

    @cached_property
    def tables(self) -> dict[str, list[Row]]:
        """The rows of each CSV file, by its name. `pandas.DataFrame` takes them as they are."""
        parts = [tables_of(results) for results in self.sections] + [{"runs": self.runs}]
        return {name: [row for part in parts for row in part.get(name, [])] for name in COLUMNS}

    @property
    def notes(self) -> list[str]:
        """What a reader has to know before trusting the tables."""
        own = [f"{r.section.title}: {note}" for r in self.sections for note in r.notes]
        return self.general_notes + own

    def write(self, out: str | os.PathLike[str] | None = None) -> Path:
        """Write the page, the tables and the figures into a directory; give the page's path."""
        out = self.directory / "report" if out is None else Path(out).expanduser()
        try:
            (out / "figures").mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise BadInput(f"{out} cannot be written: {error.strerror}.") from None
        for name, rows in self.tables.items():
            write_csv(out / f"{name}.csv", COLUMNS[name], rows)
        drawn, prefixes = [], set()
        for index, results in enumerate(self.sections):
            prefix = slug(f"{results.section.budget}-{results.section.protocol or ''}")
            prefix += f"-{index}" if prefix in prefixes else ""
            prefixes.add(prefix)
            drawn.append((results, figures.draw(results, out / "figures" / prefix)))
        title = self.directory.resolve().name
        write_text(out / "index.html", page.render(title, drawn, self.runs, self.general_notes))
        return out / "index.html"

    def describe(self, path: Path) -> str:
        return f"{self!r}\n{printable(f'Report: {path}')}".lstrip("\n")

    def __repr__(self) -> str:
        parts = []
        for results in self.sections:
            if results.scores:
                parts.append(findings.as_text(results))
            if len(results.shared_tasks) > 1:
                rows = [
                    row for row in tables_of(results)["aggregates"] if row["statistic"] == "IQM"
                ]
                heading = (
                    f"IQM of the {results.scale} over {len(results.shared_tasks)} environments"
                )
                lines = [(f"  {row['group']}", page.with_interval(row, "value")) for row in rows]
                parts.append(f"{heading}\n{columns(lines, right=())}")
        return "\n\n".join(filter(None, [*parts, "\n".join(map(printable, self.notes))]))

    def _repr_html_(self) -> str:
        drawn = [(r, figures.draw(r, names=page.INLINE_FIGURES)) for r in self.sections]
        return page.inline(drawn, self.general_notes)


def report(
    directory: str | os.PathLike[str],
    *,
    by: Sequence[str] = (),
    pool_sources: bool = False,
    labels: Mapping[str, str] | None = None,
    smooth: int = 1,
) -> Report:
    """Compare the finished runs in `directory` or below it. Nothing is written until `write`.

    They are grouped by the keys of `by`, or else by all the settings in which they differ.
    `labels` maps the names of groups and environments to those to show. `smooth` is the number of
    points in a moving average of each curve.
    """
    if not isinstance(smooth, Integral) or smooth < 1:
        raise BadInput(f"smooth={smooth!r}: should be a whole number of points, at least 1.")
    entries = find_runs(directory)
    left_out: dict[str, str] = {}  # why, by run
    finished = []
    for entry in entries:
        try:
            if entry.status != "finished" or entry.target_steps < 1:
                raise BadInput(entry.error or "It has not finished.")
            source = _code_of(entry, pool_sources)
            settings = read_settings(entry.directory)
            finished.append((entry, (_as_today(settings) if pool_sources else settings) | source))
        except BadInput as error:
            left_out[entry.name] = str(error)
    # Of a run and its repeat, the first counts, so those with a score go first.
    finished.sort(key=lambda run: run[0].eval_return is None)
    ambiguous = _tell_environments_apart(finished)

    sections = arrange(finished, [by] if isinstance(by, str) else by)
    relabel(sections, labels or {})
    groups = {}
    for section in sections:
        for repeat, first in section.repeats:
            left_out[repeat.name] = f"It repeats {first.name}, with the same seed and results."
        for group, run in section.runs:
            groups[run.name] = group
            if run.eval_return is None:
                left_out[run.name] = "Its evaluation was off. It is in the curves."

    notes = []
    if left_out:
        notes.append(
            f"No score from {len(left_out):,} of {counted(len(entries), 'run')}: the page and "
            "runs.csv list them. Leaving out runs that failed can flatter their group."
        )
    if len(sections) > 1:
        notes.append(f"The runs have {len(sections)} protocols or budgets, which are kept apart.")
    if ambiguous:
        notes.append(
            f"The code or the arguments behind {listed(ambiguous)} differ between runs. Each "
            f"version is kept apart, by its {ENV_HASH}."
        )
    if pool_sources and len(sources := {entry.source_hash for entry, _ in finished}) > 1:
        notes.append(f"Runs from {len(sources)} versions of the source code are pooled, as asked.")
    runs = [_row(entry, groups.get(entry.name), left_out.get(entry.name)) for entry in entries]
    results = [analyse(section, smooth) for section in sections]
    return Report(Path(directory).expanduser(), results, runs, notes)


def _as_today(settings: Settings) -> Settings:
    """A run of the first release, as if it had taken the defaults of the keys added since."""
    older = settings_of(ADDED_KEYS)
    today = settings_of({key: defaults()[key] for key in ADDED_KEYS})
    changed = {key: today[key] for key in older if key in settings and today[key] != older[key]}
    return settings | changed if all(settings[key] == older[key] for key in changed) else settings


def _code_of(run: Entry, pool_sources: bool) -> dict[str, str]:
    """The hashes that keep methods apart, as if they were settings."""
    package, _, own = (run.source_hash or "unknown").partition("-")
    hashes = {} if pool_sources else {SOURCE: package, OWN_CODE: own}
    return {key: value[:8] for key, value in (hashes | {INPUTS: run.inputs_hash}).items() if value}


def _tell_environments_apart(runs: list[tuple[Entry, Settings]]) -> list[str]:
    """Where one name stands for several environments, add the hash to the settings; name those."""
    hashes: dict[str, set[str | None]] = {}
    for entry, settings in runs:
        hashes.setdefault(settings["env"], set()).add(entry.env_hash)
    for entry, settings in runs:
        if len(hashes[settings["env"]]) > 1:
            settings[ENV_HASH] = (entry.env_hash or "unknown")[:8]
    return [env for env, versions in hashes.items() if len(versions) > 1]


def _row(run: Entry, group: str | None, left_out: str | None) -> Row:
    score = run.eval_return if run.status == "finished" else None
    what = (run.name, run.status, run.env, run.agent, run.seed, run.protocol)
    how = (run.steps, run.target_steps, score, run.seconds, run.hardware, run.source_hash)
    return dict(zip(COLUMNS["runs"], (*what, *how, group, left_out, run.env_hash), strict=True))
