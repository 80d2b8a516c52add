"""`dqn status`: where each run stands."""

import os
from collections import Counter
from collections.abc import Iterable
from typing import Any

from dqn.runs.catalog import Entry, find_runs
from dqn.runs.progress import duration
from dqn.text import columns, counted, number, printable


def status(directory: str | os.PathLike[str]) -> list[dict[str, Any]]:
    """One row for each run in `directory` or below it."""
    return [row_of(entry) for entry in find_runs(directory)]


def row_of(entry: Entry) -> dict[str, Any]:
    speed, left = entry.steps_per_second, max(entry.target_steps - entry.steps, 0)
    return {
        "run": entry.name,
        "state": entry.status,
        "env": entry.env,
        "agent": entry.agent,
        "seed": entry.seed,
        "steps": entry.steps,
        "target_steps": entry.target_steps,
        "score": entry.eval_return if entry.status == "finished" else None,
        "train_return": entry.train_return,
        "steps_per_second": speed or None,
        "seconds_left": left / speed if speed and entry.status == "running" else None,
        "error": entry.error,
    }


def tally(states: Iterable[str]) -> str:
    counts = Counter(states)
    parts = ", ".join(f"{count:,} {printable(state)}" for state, count in counts.most_common())
    return f"{counted(counts.total(), 'run')}: {parts}."


def as_text(rows: list[dict[str, Any]]) -> str:
    table = [["RUN", "STATE", "STEPS", "DONE", "SCORE", "STEPS/S", "LEFT", "CAUSE"]]
    estimated = False
    for row in rows:
        score, target, left = number(row["score"]), row["target_steps"], row["seconds_left"]
        if not score and row["train_return"] is not None:
            score, estimated = f"~{number(row['train_return'])}", True
        done = f"{min(100 * row['steps'] // target, 100)}%" if target else ""
        pace = [number(row["steps_per_second"]), "" if left is None else duration(left)]
        cause = " ".join((row["error"] or "").split())
        table.append([row["run"], row["state"], f"{row['steps']:,}", done, score, *pace, cause])
    legend = " ~ marks the mean of the latest training episodes." if estimated else ""
    return f"{columns(table, right=range(2, 7))}\n\n{tally(row['state'] for row in rows)}{legend}"
