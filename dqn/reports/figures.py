"""A section's figures. They are laid out in inches: a layout engine takes seconds on 57 games."""

import io
import math
import textwrap
import warnings
from collections.abc import Container, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.markers import CARETLEFTBASE, CARETRIGHTBASE
from matplotlib.ticker import EngFormatter, MaxNLocator

from dqn.reports.curves import Band
from dqn.reports.results import Results
from dqn.reports.statistics import FEW_SEEDS, Estimate
from dqn.text import printable

DPI = 170
STYLE: Any = {
    "font.size": 8,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titley": 1.0,
    "axes.formatter.useoffset": False,
    "lines.linewidth": 1.6,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
    "text.parse_math": False,  # a $ in a name is a $
    "text.usetex": False,
}
# Okabe and Ito's, which stay apart under colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
LINES = ("-", "--", "-.", ":")
PUBLISHED = "DQN, published (Dopamine)"
PUBLISHED_STYLE = {"color": "#777777", "linestyle": (0, (2, 1.5))}
CHARACTER, LINE = 0.068, 0.15  # inches
MANY_TASKS = 5  # from here on, a profile has a useful band even with few seeds

CURVES = {
    "steps": "Training episodes, with exploration, averaged over spans of steps.",
    "seconds": "Training episodes by wall time, up to the end of each group's quickest run.",
    "evaluation": "Evaluation episodes.",
}
CAPTIONS = CURVES | {
    "scores": "Final scores. Each dot is a seed, and the bar is their mean.",
    "aggregates": "Final scores over all environments, with 95% stratified bootstrap intervals. "
    "An arrow marks an interval that goes on beyond the scores that were seen.",
    "profiles": "The share of runs that end above each score. Higher is better.",
    "improvement": "The chance that a run of one group beats a run of the other on a random "
    "environment. It counts wins, whatever their size.",
}


class Picture(NamedTuple):
    png: bytes
    inches: float  # wide
    caption: str


def draw(
    results: Results, stem: Path | None = None, names: Container[str] = CAPTIONS
) -> dict[str, Picture]:
    """With `stem`, each figure is also written to STEM-NAME.png and STEM-NAME.pdf."""
    pictures = {}
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        for name, figure in _figures(results):
            if name not in names:
                continue
            png, caption = io.BytesIO(), _caption(results, name)
            figure.savefig(png, format="png", dpi=DPI, pil_kwargs={"compress_level": 3})
            if stem is not None:
                Path(f"{stem}-{name}.png").write_bytes(png.getvalue())
                figure.savefig(f"{stem}-{name}.pdf", metadata={"CreationDate": None})
                caption += f" (figures/{stem.name}-{name}.pdf)"
            pictures[name] = Picture(png.getvalue(), figure.get_figwidth(), caption)
    return pictures


def _caption(results: Results, name: str) -> str:
    parts = [CAPTIONS[name]]
    if name in CURVES:
        seeds = [len(b.seeds) for b in results.curves[name].values() if b.seeds is not None]
        if max(seeds) > 1:
            parts.append("A thick line is the mean over seeds.")
        if any(1 < count <= FEW_SEEDS for count in seeds):
            parts.append("Each thin line is one seed.")
        if max(seeds) > FEW_SEEDS:
            parts.append("A band is its 95% interval, cut to the range of the panel's curves.")
        if results.smooth > 1:
            parts.append(f"Each seed is smoothed by a moving average of {results.smooth} points.")
    if name == "scores" and results.ranges:
        parts.append("Each axis also covers zero and an untrained agent's return.")
    if name == "steps" and results.reference:
        parts.append("Grey: the mean and range of Dopamine's 5 runs (Castro et al. 2018).")
    return " ".join(parts)


def _figures(results: Results) -> Iterator[tuple[str, Figure]]:
    styles = {
        group: {"color": COLOURS[i % len(COLOURS)], "linestyle": LINES[i // len(COLOURS) % 4]}
        for i, group in enumerate(results.section.groups)
    }
    if results.scores:
        yield "scores", _scores(results, styles)
    for kind, bands in results.curves.items():
        if kind != "evaluation" or any(len(band.x) > 1 for band in bands.values()):
            yield kind, _curves(results, kind, styles)
    if results.aggregates:
        yield "aggregates", _aggregates(results, styles)
        yield "profiles", _profiles(results, styles)
    if results.improvements:
        yield "improvement", _improvement(results, styles)


def _wrapped(text: str, width: int) -> str:
    return textwrap.fill(printable(text), width, max_lines=3, placeholder="…")


def _panels(
    count: int, size: tuple[float, float], legend: dict[str, Any], left: float = 0, titles: int = 1
) -> tuple[Figure, list[Axes]]:
    """Panels of `size` with their labels, under a legend and beside a margin of `left`."""
    columns = count if count <= 4 else min(math.ceil(math.sqrt(count)), 6)
    rows, (across, down) = math.ceil(count / columns), size
    labels = [_wrapped(label, 70).replace("\n", " ") for label in legend]
    entry = 0.6 + CHARACTER * max(map(len, labels), default=0)
    width = max(left + columns * across + 0.25, entry)
    abreast = max(int(width / entry), 1)
    down += LINE * (titles - 1)
    height = rows * down + 0.25 + 0.19 * math.ceil(len(labels) / abreast) + 0.1
    figure = Figure((width, height))
    axes = []
    for index in range(count):
        row, column = divmod(index, columns)
        x, y = left + 0.7 + column * across, 0.5 + (rows - 1 - row) * down
        box = (x / width, y / height, (across - 0.6) / width, (size[1] - 0.55) / height)
        axes.append(figure.add_axes(box))
    if legend:
        handles = [Line2D([], [], **style) for style in legend.values()]
        figure.legend(handles, labels, loc="upper center", ncols=abreast)
    return figure, axes


def _label(figure: Figure, x: str, y: str = "", left: float = 0) -> None:
    width, height = figure.get_size_inches()
    figure.text((left + width + 0.55) / 2 / width, 0.07 / height, x, ha="center", size=9)
    figure.text(0.06 / width, 0.5, y, va="center", rotation=90, size=9)


def _band(axes: Axes, band: Band, style: dict[str, Any], stairs: bool = False) -> None:
    mean, low, high = band.y
    marker = "o" if len(band.x) < 3 else ""
    drawstyle = "steps-post" if stairs else "default"
    axes.plot(band.x, mean, marker=marker, markersize=3, drawstyle=drawstyle, **style)
    if low is not None and high is not None:
        step: Any = "post" if stairs else None
        axes.fill_between(band.x, low, high, color=style["color"], alpha=0.18, lw=0, step=step)


def _curve(axes: Axes, band: Band, style: dict[str, Any], seen: tuple[float, float]) -> None:
    """The mean, with its few seeds or else its interval. `seen` spans returns that can occur."""
    mean, low, high = band.y
    if band.seeds is not None and len(band.seeds) <= FEW_SEEDS:
        if len(band.seeds) > 1:
            marker = "." if len(band.x) < 3 else ""
            axes.plot(band.x, band.seeds.T, lw=0.6, alpha=0.45, marker=marker, zorder=1, **style)
        low = high = None
    elif low is not None and high is not None:
        low, high = low.clip(*seen), high.clip(*seen)
    _band(axes, Band(band.x, Estimate(mean, low, high)), style)


def _extent(bands: Sequence[Band]) -> tuple[float, float]:
    """Of the seeds' curves. A published curve has its lowest and highest run in their place."""
    values = [np.array(band.y, float) if band.seeds is None else band.seeds for band in bands]
    return min(value.min() for value in values), max(value.max() for value in values)


def _curves(results: Results, kind: str, styles: dict[str, Any]) -> Figure:
    bands = dict(results.curves[kind])
    if kind == "steps" and results.reference:
        bands |= {(PUBLISHED, game): band for game, band in results.reference.items()}
        styles = styles | {PUBLISHED: PUBLISHED_STYLE}
    tasks = results.section.tasks
    titles = [_wrapped(task, 36 if len(tasks) <= 2 else 24) for task in tasks]
    size = (3.4, 2.5) if len(tasks) <= 2 else (2.2, 1.75)
    lines = 1 + max(title.count("\n") for title in titles)
    figure, panels = _panels(len(tasks), size, styles, titles=lines)
    unit, label = 1, "Agent steps"
    if kind == "seconds":
        longest = max(band.x[-1] for band in bands.values())
        unit, name = (3600, "hours") if longest > 7200 else (60, "minutes")
        unit, name = (unit, name) if longest > 180 else (1, "seconds")
        label = f"Wall time ({name})"
    for axes, task, title in zip(panels, tasks, titles, strict=True):
        drawn = {group: bands[group, task] for group in styles if (group, task) in bands}
        for group, band in drawn.items():
            seen = _extent(list(drawn.values()))
            _curve(axes, band._replace(x=band.x / unit), styles[group], seen)
        axes.set_title(title)
        axes.set_xlim(0, None if kind == "seconds" else results.section.budget * 1.02)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(5 if len(tasks) <= 2 else 3, steps=[1, 2, 5, 10]))
            axis.set_label_coords(0, 0)  # or each draw measures every tick to place an empty label
            if np.abs(axis.get_view_interval()).max() >= 10_000:
                axis.set_major_formatter(EngFormatter(sep=""))
    _label(figure, label, "Evaluation return" if kind == "evaluation" else "Training return")
    return figure


def _rows(
    names: Sequence[str], titles: Sequence[str], label: str, across: float
) -> tuple[Figure, list[Axes]]:
    """A panel for each title, with a row for each name."""
    names, titles = [_wrapped(name, 40) for name in names], [_wrapped(t, 24) for t in titles]
    left = max(CHARACTER * max(len(line) for name in names for line in name.split("\n")) - 0.5, 0)
    pitch = 0.12 + LINE * (1 + max(name.count("\n") for name in names))
    lines = 1 + max(title.count("\n") for title in titles)
    figure, every = _panels(len(titles), (across, 0.65 + pitch * len(names)), {}, left, lines)
    for axes, title in zip(every, titles, strict=True):
        axes.set(title=title, ylim=(len(names) - 0.5, -0.5), yticks=[])
        if axes.get_position().x0 == every[0].get_position().x0:
            axes.set_yticks(range(len(names)), names)
        axes.tick_params(left=False)
        axes.spines.left.set_visible(False)
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
        axes.grid(axis="x", alpha=0.3)
    _label(figure, label, left=left)
    return figure, every


def _scores(results: Results, styles: dict[str, Any]) -> Figure:
    tasks = results.by_task
    groups = list(dict.fromkeys(group for group, _ in results.scores))
    figure, every = _rows(groups, list(tasks), "Final score", 3.2 if len(tasks) <= 2 else 2.1)
    for axes, (task, found) in zip(every, tasks.items(), strict=True):
        for group, scores in found.items():
            y, colour = groups.index(group), styles[group]["color"]
            apart = np.linspace(-0.3, 0.3, len(scores) + 2)[
                1:-1
            ]  # or equal scores would be one dot
            axes.plot(scores, y + apart, "o", color=colour, markersize=4, alpha=0.6, mew=0)
            axes.plot([scores.mean()] * 2, [y - 0.35, y + 0.35], color=colour)
        if task in results.ranges:  # so that a small gap looks small
            axes.update_datalim([(end, 0) for end in results.ranges[task]])
        if np.abs(axes.get_xlim()).max() >= 10_000:
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    return figure


def _intervals(
    rows: Sequence[tuple[str, str]],
    panels: dict[str, list[Estimate]],
    label: str,
    across: float,
    seen: tuple[float, float] = (0, 1),
) -> Figure:
    """A point and its interval, cut to `seen`, for each (name, colour) of `rows` in each panel."""
    figure, every = _rows([name for name, _ in rows], list(panels), label, across)
    for axes, estimates in zip(every, panels.values(), strict=True):
        for y, ((_, colour), (value, low, high)) in enumerate(zip(rows, estimates, strict=True)):
            if low is not None and high is not None:
                ends = np.clip([low, high], *seen)
                axes.plot(ends, [y, y], color=colour, lw=7, alpha=0.4, solid_capstyle="butt")
                for end, whole, arrow in zip(
                    ends, (low, high), (CARETLEFTBASE, CARETRIGHTBASE), strict=True
                ):
                    if end != whole:
                        axes.plot(
                            end, y, marker=arrow, color=colour, ms=7, alpha=0.4, clip_on=False
                        )
            axes.plot(value, y, "o", color=colour, markersize=5, clip_on=False)
    return figure


def _aggregates(results: Results, styles: dict[str, Any]) -> Figure:
    rows = [(group, styles[group]["color"]) for group in results.aggregates["IQM"]]
    panels = {name: list(estimates.values()) for name, estimates in results.aggregates.items()}
    runs = np.concatenate([results.normalised[g, t] for g, _ in rows for t in results.shared_tasks])
    seen = (0, 1) if results.ranges else (runs.min(), runs.max())
    return _intervals(rows, panels, results.scale.capitalize(), 2.1, seen)


def _improvement(results: Results, styles: dict[str, Any]) -> Figure:
    rows = [(f"{x} > {y}", styles[x]["color"]) for x, y in results.improvements]
    panels = {"": list(results.improvements.values())}
    figure = _intervals(rows, panels, "Probability of improvement", 3.4)
    figure.axes[0].set_xlim(0, 1)
    figure.axes[0].axvline(0.5, color="#777777", lw=0.8)
    return figure


def _profiles(results: Results, styles: dict[str, Any]) -> Figure:
    figure, (axes,) = _panels(1, (4.4, 2.7), {group: styles[group] for group in results.profiles})
    for group, band in results.profiles.items():
        seeds = [len(results.scores[group, task]) for task in results.shared_tasks]
        if min(seeds) <= FEW_SEEDS and len(seeds) < MANY_TASKS:  # each stair is a run already
            band = Band(band.x, Estimate(band.y.value, None, None))
        _band(axes, band, styles[group], stairs=True)
    axes.set_ylim(-0.02, 1.02)
    label = f"{results.scale.capitalize()}, τ"
    if results.section.protocol and band.x[-1] > 8:  # a few games reach many times the human's
        axes.set_xscale("symlog", linthresh=1, linscale=2)
        label += " (logarithmic above 1)"
        axes.set_xticks([-10, -1, -0.5, 0, 0.5, 1, 2, 5, 10, 100, 1000])
        axes.xaxis.set_major_formatter("{x:g}")
        axes.set_xlim(band.x[0], band.x[-1])
    _label(figure, label, "Share of runs above τ")
    return figure
