"""A section's numbers: curves, final scores, and what they add up to."""

import itertools
from dataclasses import dataclass, field

import numpy as np

from dqn.errors import BadInput
from dqn.reports import curves, published, statistics
from dqn.reports.curves import Band, Curve
from dqn.reports.differences import MOST_GROUPS_IN_PAIRS, Difference, compare
from dqn.reports.grouping import Section, Seeds, listed
from dqn.reports.statistics import FEWEST_SEEDS, Estimate, bootstrap
from dqn.text import counted

AGGREGATES = {"IQM": statistics.iqm, "median": statistics.median, "mean": statistics.mean}
RELIABLE_SEEDS = 10
THRESHOLDS = 101

Cell = tuple[str, str]  # a group and a task


@dataclass
class Results:
    section: Section
    notes: list[str]
    smooth: int = 1  # points in the curves' moving average
    scale: str = "raw score"  # of `normalised` and all that follows it
    curves: dict[str, dict[Cell, Band]] = field(default_factory=dict)  # by kind
    reference: dict[str, Band] = field(default_factory=dict)  # the published DQN, by game
    scores: dict[Cell, np.ndarray] = field(default_factory=dict)  # [seeds]
    differences: dict[str, list[Difference]] = field(default_factory=dict)  # by task
    untrained: dict[str, list[float]] = field(default_factory=dict)  # by task, for each run
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)  # normalised to 0 and 1
    normalised: dict[Cell, np.ndarray] = field(default_factory=dict)
    shared_tasks: list[str] = field(default_factory=list)  # that the aggregates are over
    aggregates: dict[str, dict[str, Estimate]] = field(default_factory=dict)  # by name, then group
    profiles: dict[str, Band] = field(default_factory=dict)
    improvements: dict[tuple[str, str], Estimate] = field(default_factory=dict)

    @property
    def by_task(self) -> dict[str, dict[str, np.ndarray]]:
        """`scores`, by task and then by group."""
        tasks: dict[str, dict[str, np.ndarray]] = {task: {} for task in self.section.tasks}
        for (group, task), scores in self.scores.items():
            tasks[task][group] = scores
        return {task: groups for task, groups in tasks.items() if groups}


def analyse(section: Section, smooth: int = 1) -> Results:
    results = Results(section, list(section.notes), smooth)
    for group, tasks in section.groups.items():
        for task, seeds in tasks.items():
            _add_curves(results, (group, task), seeds)
            runs = [
                [r.eval_return for r in same if r.eval_return is not None]
                for same in seeds.values()
            ]
            if any(runs):
                results.scores[group, task] = np.array([np.mean(same) for same in runs if same])
    _note_early_stops(results)
    if section.protocol == "sticky":
        bands = {
            game: published.dqn_curve(section.env_of(game), section.budget)
            for game in section.tasks
        }
        results.reference = {game: band for game, band in bands.items() if band}
    if results.scores:
        results.differences = compare(results.by_task)
        _note_seeds(results)
        _normalise(results)
        _aggregate(results)
        _note_equal_scores(results)
    return results


def _add_curves(results: Results, cell: Cell, seeds: Seeds) -> None:
    found: dict[str, dict[str, list[Curve]]] = {kind: {} for kind in curves.KINDS}
    for seed, runs in seeds.items():
        for run, read in itertools.product(
            runs, (curves.training_curves, curves.evaluation_curves)
        ):
            try:
                for kind, curve in read(run).items():
                    if curve.untrained is not None:
                        results.untrained.setdefault(cell[1], []).append(curve.untrained)
                    if len(curve.x):
                        found[kind].setdefault(seed, []).append(curve)
                    elif kind == "steps":
                        raise BadInput("It finished no training episode.")
            except BadInput as error:
                results.notes.append(f"{run.name} is missing from the curves: {error}")
    for kind, by_seed in found.items():
        if band := curves.mean_curve(list(by_seed.values()), results.smooth):
            results.curves.setdefault(kind, {})[cell] = band
        elif by_seed:
            results.notes.append(
                f"{' on '.join(cell)} has no curve by {kind}: no span has every run."
            )


def _note_early_stops(results: Results) -> None:
    runs = [run for _, run in results.section.runs if curves.stopped_early(run)]
    if stops := [f"{run.name} (step {run.steps:,})" for run in runs]:
        results.notes.append(
            f"{counted(len(stops), 'run')} stopped before the budget: {listed(stops)}. The score "
            "of such a run counts, and the curves hold its last value from there on."
        )


def _note_equal_scores(results: Results) -> None:
    equal = [
        " on ".join(cell)
        for cell, scores in results.scores.items()
        if len(scores) >= FEWEST_SEEDS and statistics.mean_over_seeds(scores).low is None
    ]
    equal += [
        f"the {name} of {group}"
        for name, estimates in results.aggregates.items()
        for group, estimate in estimates.items()
        if estimate.low is None
        and all(len(results.scores[group, task]) >= FEWEST_SEEDS for task in results.shared_tasks)
    ]
    if equal:
        results.notes.append(
            f"Too many seeds have the same score to estimate an interval: {listed(equal)}."
        )


def _note_seeds(results: Results) -> None:
    counts = {cell: len(scores) for cell, scores in results.scores.items()}
    if few := [
        f"{group} on {task} ({n})" for (group, task), n in counts.items() if n < FEWEST_SEEDS
    ]:
        results.notes.append(
            f"Too few seeds for an interval, which needs {FEWEST_SEEDS}: {listed(few)}."
        )
    if any(FEWEST_SEEDS <= n < RELIABLE_SEEDS for n in counts.values()):
        results.notes.append(
            f"With fewer than {RELIABLE_SEEDS} seeds, bootstrap intervals tend to be too narrow."
        )
    if any(len({n for (g, _), n in counts.items() if g == group}) > 1 for group, _ in counts):
        results.notes.append("Environments with more seeds weigh more in the IQM.")


def _normalise(results: Results) -> None:
    section, tasks = results.section, results.by_task
    if section.protocol:
        results.scale, known = "human-normalised score", published.random_and_human()
        bounds = {t: known[section.env_of(t)] for t in tasks if section.env_of(t) in known}
    elif len(tasks) == 1:
        bounds = dict.fromkeys(tasks, (0.0, 1.0))
    else:
        results.scale = "range-normalised score"
        bounds = results.ranges = {task: _range(results, task) for task in tasks}
    for (group, task), scores in results.scores.items():
        if task in bounds:
            low, high = bounds[task]
            results.normalised[group, task] = (scores - low) / (high - low)


def _range(results: Results, task: str) -> tuple[float, float]:
    """It covers the final scores, an untrained agent's return, and zero.

    The final scores alone would stretch any gap to the whole scale, however small it is. Zero
    prevents that where the agents have learned little.
    """
    finals = [scores for (_, name), scores in results.scores.items() if name == task]
    every = np.concatenate([*finals, [0, np.median(results.untrained.get(task, [0]))]])
    return float(every.min()), float(every.max() if np.ptp(every) else 1)


def _aggregate(results: Results) -> None:
    normalised, tasks = results.normalised, results.section.tasks
    groups = list(dict.fromkeys(group for group, _ in results.scores))
    shared = [task for task in tasks if all((group, task) in normalised for group in groups)]
    if left_out := [task for task in tasks if task not in shared]:
        reason = "a human score, or " if results.section.protocol else ""
        results.notes.append(
            f"The aggregates leave out {counted(len(left_out), 'environment')} for want of "
            f"{reason}a score from every group: {listed(left_out)}."
        )
    if not shared:
        return
    results.shared_tasks = shared
    scores = {group: [normalised[group, task] for task in shared] for group in groups}
    for name, statistic in AGGREGATES.items():
        results.aggregates[name] = {group: bootstrap(statistic, scores[group]) for group in groups}
    games = {results.section.env_of(task): task for task in shared}
    if published.ATARI_5.keys() <= games.keys():
        five = [games[game] for game in published.ATARI_5]
        results.aggregates["Atari-5 median"] = {
            group: bootstrap(published.atari_5, [normalised[group, task] for task in five])
            for group in groups
        }

    # Quantiles, so that one game's enormous score does not squeeze the others into a corner.
    every = np.concatenate([task for group in groups for task in scores[group]])
    margin = 0.02 * (np.ptp(np.quantile(every, [0.1, 0.9])) or 1)
    inner = np.quantile(every, np.linspace(0, 1, THRESHOLDS), method="inverted_cdf")
    thresholds = np.unique([every.min() - margin, *inner, every.max() + margin])
    results.profiles = {
        group: Band(thresholds, statistics.bootstrap_profile(scores[group], thresholds))
        for group in groups
    }

    ranked = sorted(groups, key=lambda group: -results.aggregates["IQM"][group].value)
    for x, y in itertools.combinations(ranked, 2):
        if len(groups) <= MOST_GROUPS_IN_PAIRS or x == ranked[0]:
            results.improvements[x, y] = statistics.bootstrap_improvement(scores[x] + scores[y])
