"""Pictures: values and a policy on a grid, and learning curves."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from tabular.grids import COLOURS, FLOOR
from tabular.mdp import MDP
from tabular.policies import as_policy

_MAX_LABELS = 400  # cells; on a larger grid the numbers would overlap
_ARROW: dict[str, Any] = {"width": 0.04, "headwidth": 4, "headlength": 3, "headaxislength": 3}
_SHADES = ListedColormap(np.linspace((1.0, 1.0, 1.0), (1.0, 0.72, 0.3), 64))


def _axes(ax: Axes | None) -> Axes:
    return ax or Figure(layout="constrained").add_subplot()


def plot_grid(
    mdp: MDP, v: ArrayLike, policy: ArrayLike | None = None, ax: Axes | None = None
) -> Axes:
    """Draw V [states] as shades and numbers, and the policy's likeliest actions as arrows."""
    if mdp.grid is None:
        raise ValueError("This problem is not a grid, so its values cannot be drawn as one.")
    values, ax = np.asarray(v, np.float64), _axes(ax)
    if values.shape != (mdp.states,):
        raise ValueError(f"v has shape {values.shape}, but the grid has {mdp.states} states.")
    (height, width), cells = mdp.grid.shape, "".join(mdp.grid.rows)
    acts = np.array([cell not in "G#HC" for cell in cells])
    colours = np.array([COLOURS.get(cell, FLOOR) for cell in cells], np.uint8)
    ax.imshow(colours.reshape(height, width, 3))
    ax.imshow(np.ma.masked_array(values, ~acts).reshape(height, width), cmap=_SHADES)
    ax.set_xticks(np.arange(width + 1) - 0.5, [])
    ax.set_yticks(np.arange(height + 1) - 0.5, [])
    ax.tick_params(length=0)
    ax.grid(color="0.7", linewidth=0.5)

    digits = 2 if np.nanmax(abs(values[acts])) < 2 else 1
    unlabelled = ".F#" if cells.count("S") == 1 else ".F#S"
    for s in range(mdp.states if mdp.states <= _MAX_LABELS else 0):
        row, column = divmod(s, width)
        if acts[s]:
            ax.text(column, row, f"{values[s]:z.{digits}f}", ha="center", va="center", size=7)
        if cells[s] not in unlabelled:
            ax.text(column - 0.45, row - 0.45, cells[s], va="top", size=6, color="0.35")
    if policy is not None:
        pi = as_policy(policy, mdp.shape)
        states, actions = np.nonzero((pi == pi.max(axis=1, keepdims=True)) & acts[:, None])
        down, right = np.array(mdp.grid.moves)[actions].T
        x, y = states % width + 0.3 * right, states // width + 0.3 * down
        ax.quiver(x, y, right, down, angles="xy", units="xy", scale=5.5, color="0.15", **_ARROW)
    return ax


def plot_curves(
    curves: Mapping[str, ArrayLike],
    xlabel: str = "episode",
    ylabel: str = "return",
    x: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw curves [points] or [runs, points]; several runs show their mean ± 2 standard errors."""
    ax = _axes(ax)
    for label, curve in curves.items():
        runs = np.atleast_2d(np.asarray(curve, np.float64))
        mean = runs.mean(axis=0)
        at = np.arange(1, len(mean) + 1) if x is None else np.asarray(x)
        (line,) = ax.plot(at, mean, label=label, linewidth=1.2)
        if len(runs) > 1:
            error = 2 * runs.std(axis=0, ddof=1) / np.sqrt(len(runs))
            ax.fill_between(at, mean - error, mean + error, color=line.get_color(), alpha=0.2, lw=0)
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False, fontsize=8)
    return ax
