"""What a report leads with: the raw scores, and sentences on the differences between them."""

import numpy as np

from dqn.reports.differences import Difference
from dqn.reports.grouping import listed
from dqn.reports.results import Results
from dqn.reports.statistics import FEW_SEEDS, FEWEST_SEEDS, mean_over_seeds
from dqn.text import columns, counted, number, printable

MOST_SENTENCES = 6  # with more environments, a sentence covers a pair of groups instead
METHOD = (
    "Differences are judged by Welch's t-test at 95%, corrected for the number of comparisons. "
    "It assumes roughly normal scores, which a few seeds cannot confirm. "
    "A gap that is not supported may still be real: more seeds can tell."
)


def spread(scores: np.ndarray) -> str:
    """A few seeds are listed, because their interval would reach scores that cannot occur."""
    if len(scores) <= FEW_SEEDS:
        return f"{counted(len(scores), 'seed')}: {'; '.join(map(number, np.sort(scores)))}"
    _, low, high = mean_over_seeds(scores)
    if low is None or high is None:
        return f"{counted(len(scores), 'seed')}, all alike"
    return f"{len(scores):,} seeds, 95% interval {number(float(low))} to {number(float(high))}"


def sentences(results: Results) -> list[str]:
    compared = {task: pairs for task, pairs in results.differences.items() if pairs}
    if len(compared) <= MOST_SENTENCES:
        return [f"On {task}, {_verdict(results, task)}" for task in compared]
    wins: dict[tuple[str, str], list[str]] = {}
    for task, pairs in compared.items():
        for pair in pairs:
            if pair.supported:
                wins.setdefault((pair.ahead, pair.behind), []).append(task)
    lines = [
        f"{x} scores higher than {y} on {len(tasks)} of {len(compared)} environments: "
        f"{listed(tasks)}."
        for (x, y), tasks in sorted(wins.items(), key=lambda item: -len(item[1]))
    ]
    if rest := sum(not any(pair.supported for pair in pairs) for pairs in compared.values()):
        lines.append(f"On {rest} of {len(compared)} environments, the data show no clear winner.")
    # Many gaps that are each too small to show can still point the same way.
    for (x, y), (chance, low, high) in list(results.improvements.items())[:1]:
        if low is not None and high is not None:
            lines.append(
                f"Over {counted(len(results.shared_tasks), 'environment')} together, a run of {x} "
                f"beats a run of {y} with probability {chance:.2f} (95% bootstrap interval "
                f"{low:.2f} to {high:.2f})."
            )
    return lines


def _verdict(results: Results, task: str) -> str:
    pairs = results.differences[task]
    seeds = {group: len(scores) for group, scores in results.by_task[task].items()}
    best, gap = pairs[0].ahead, number(pairs[0].gap)
    if not any(pair.gap for pair in pairs):
        return f"{'both' if len(seeds) == 2 else 'all'} groups have the same mean score."
    if sum(count >= FEWEST_SEEDS for count in seeds.values()) < 2:
        return (
            f"{best} has the highest mean, but a comparison needs {FEWEST_SEEDS} seeds in each "
            "group, so this may be chance."
        )
    if len(pairs) == 1:
        (pair,) = pairs
        if pair.supported:
            return f"{best} scores higher than {pair.behind}, by {gap} ({_interval(pair)})."
        why = "the seeds are too few to rule out chance"
        if pair.low is not None:
            why = f"that could be chance ({_interval(pair)})"
        return f"the data do not show which is better: {best} leads by {gap}, but {why}."
    claims = [f"{p.ahead} over {p.behind} (by {number(p.gap)})" for p in pairs if p.supported]
    if not claims:
        return f"the data do not show which is best: the lead of {best} could be chance."
    text = f"the data support {listed(claims)}."
    if close := [pair.behind for pair in pairs if pair.ahead == best and not pair.supported]:
        text += f" They do not separate {best}, which has the highest mean, from {listed(close)}."
    return text


def _interval(pair: Difference) -> str:
    if pair.low is None:
        return "with every seed"
    return f"95% interval {number(pair.low)} to {number(pair.high)}"


def as_text(results: Results) -> str:
    """For a terminal."""
    rows = [
        (f"  {task}", group, number(scores.mean()), f"({spread(scores)})")
        for task, groups in results.by_task.items()
        for group, scores in groups.items()
    ]
    lines = [printable(f"{results.section.title}: mean final scores"), columns(rows, right={2})]
    if found := sentences(results):
        lines += ["", *map(printable, found), METHOD]
    return "\n".join(lines)
