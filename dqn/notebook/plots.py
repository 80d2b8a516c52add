"""One run's curves, drawn from its tables."""

import io
from collections.abc import Sequence

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from dqn.errors import BadInput, did_you_mean
from dqn.text import printable

TRAINING, EVALUATION = "#0072B2", "#D55E00"
MOST_DOTS = 5_000
WINDOWS = 25  # the running mean is over a 25th of the episodes


class Plot(Figure):
    """A figure that shows itself in a notebook. Through pyplot, it would be shown twice."""

    def _repr_png_(self) -> bytes:
        png = io.BytesIO()
        self.savefig(png, format="png", dpi=100)
        return png.getvalue()


def returns(episodes: pd.DataFrame, evaluations: pd.DataFrame, title: str) -> Plot:
    figure, (axes,) = _panels(1, title)
    if len(episodes):
        dots = episodes.iloc[:: len(episodes) // MOST_DOTS + 1]
        axes.plot(dots["step"], dots["return"], ".", color=TRAINING, alpha=0.25, ms=5, mew=0)
        window = max(len(episodes) // WINDOWS, 1)
        mean = episodes["return"].rolling(window, min_periods=1, center=True).mean()
        axes.plot(episodes["step"], mean, color=TRAINING, label="Training (running mean)")
    if len(evaluations):
        means = evaluations.groupby("step")["return"].mean()
        axes.plot(means.index, means, "o-", color=EVALUATION, ms=4, label="Evaluation")
    if axes.lines:
        axes.legend(frameon=False)
    axes.set_ylabel("Return")
    axes.set_xlim(left=0)
    return figure


def metrics(table: pd.DataFrame, tags: Sequence[str], title: str) -> Plot:
    known = list(table.columns)
    for tag in tags:
        if not isinstance(tag, str) or tag not in known:
            raise BadInput(
                f"The run has logged no {tag!r}.{did_you_mean(str(tag), known)} It has: "
                f"{', '.join(known) or 'nothing yet'}."
            )
    figure, panels = _panels(len(tags), title)
    for axes, tag in zip(panels, tags, strict=True):
        curve = table[tag].dropna()
        axes.plot(curve.index, curve, color=TRAINING, marker="." if len(curve) < 20 else "")
        axes.set_ylabel(printable(tag), parse_math=False)
    panels[0].set_xlim(left=0)
    return figure


def _panels(count: int, title: str) -> tuple[Plot, list[Axes]]:
    figure = Plot((6.4, 1.4 + 1.9 * count), layout="constrained")
    panels = list(figure.subplots(count, sharex=True, squeeze=False)[:, 0])
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_title(printable(title), parse_math=False)
    panels[-1].set_xlabel("Agent steps")
    panels[-1].xaxis.set_major_formatter(EngFormatter(sep=""))
    return figure, panels
