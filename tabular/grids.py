"""Gridworlds from text maps."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tabular.mdp import MDP, Grid, Outcome

MOVES = ((-1, 0), (0, 1), (1, 0), (0, -1))  # up, right, down, left

FLOOR = (245, 245, 240)
COLOURS = {
    "S": (200, 220, 245),
    "G": (120, 200, 130),
    "#": (70, 70, 75),
    "H": (30, 60, 110),
    "C": (215, 110, 95),
}
_AGENT = (240, 160, 30)


def _rows(text: str | Sequence[str]) -> tuple[str, ...]:
    lines = text.replace("/", "\n").splitlines() if isinstance(text, str) else text
    lines = [str(line).removeprefix("\ufeff") for line in lines]  # a file's byte-order mark
    rows = tuple(filter(None, ("".join(line.split()).upper() for line in lines)))
    for number, row in enumerate(rows, 1):
        if len(row) != len(rows[0]):
            raise ValueError(f"Row {number} of the map has {len(row)} cells, not {len(rows[0])}.")
        if unknown := set(row) - set(".FSG#HC"):
            raise ValueError(
                f"Row {number} of the map holds {min(unknown)!r}, but cells are . F S G # H or C."
            )
    if not any("S" in row for row in rows):
        raise ValueError("The map has no start: mark one or more cells with S.")
    return rows


def move(grid: Grid, state: int, action: int, wind: int = 0) -> int:
    """The cell that a move reaches. Edges stop it short, and a wall there undoes it."""
    height, width = grid.shape
    row, column = divmod(state, width)
    down, right = grid.moves[action]
    row = min(max(row + down - wind, 0), height - 1)
    column = min(max(column + right, 0), width - 1)
    return state if grid.rows[row][column] == "#" else row * width + column


def text_map(
    rows: str | Sequence[str],
    step_reward: float = -1.0,
    goal_reward: float | None = None,
    fall_reward: float = -100.0,
    slip: float = 0.0,
    wind: Sequence[int] | None = None,
) -> MDP:
    """A gridworld whose actions are up, right, down and left.

    `rows` is a list, or one text with `/` or a line break between rows. Cells are `.` or `F`
    floor, `S` a start, `#` a wall, `G` a goal and `H` a hole, which both end the episode, and `C`
    a cliff, which leads back to a start. A move pays `step_reward`, or `goal_reward` into a goal
    if that is given, or `fall_reward` into a hole or cliff. With probability `slip` it goes to
    one side instead. `wind` lifts a move by so many cells, according to the column it leaves.
    """
    grid = Grid(_rows(rows), MOVES)
    cells, width = "".join(grid.rows), grid.shape[1]
    wind = [0] * width if wind is None else wind
    if len(wind) != width or any(lift != int(lift) for lift in wind):
        raise ValueError(f"wind must hold a whole number for each of the {width} columns.")
    if not 0 <= slip <= 1:
        raise ValueError(f"slip is {slip}, but must be from 0 to 1.")
    starts = [s for s, cell in enumerate(cells) if cell == "S"]
    pays = {"G": step_reward if goal_reward is None else goal_reward}
    pays |= {"H": fall_reward, "C": fall_reward}

    outcomes = []
    for s, a in np.ndindex(len(cells), len(MOVES)):
        if cells[s] in "G#HC":  # no episode acts here
            outcomes.append(Outcome(s, a, 1.0, s, 0.0, True))
            continue
        for turn, chance in [(0, 1 - slip), (1, slip / 2), (-1, slip / 2)]:
            target = move(grid, s, (a + turn) % len(MOVES), int(wind[s % width]))
            cell = cells[target]
            landings = starts if cell == "C" else [target]
            outcomes += [
                Outcome(s, a, chance / len(landings), s2, pays.get(cell, step_reward), cell in "GH")
                for s2 in landings
            ]
    start = [(cell == "S") / len(starts) for cell in cells]
    return MDP.from_outcomes((len(cells), len(MOVES)), outcomes, start=start, grid=grid)


def render(grid: Grid, state: int) -> NDArray[np.uint8]:
    """An RGB picture of the grid with the agent in `state`, [height, width, 3]."""
    size = max(4, min(32, 1024 // max(grid.shape)))
    cells = np.array([[COLOURS.get(cell, FLOOR) for cell in row] for row in grid.rows], np.uint8)
    image = cells.repeat(size, axis=0).repeat(size, axis=1)
    image[::size] = image[:, ::size] = 190
    top, left = (size * index + size // 4 for index in divmod(state, grid.shape[1]))
    image[top : top + size // 2, left : left + size // 2] = _AGENT
    return image
