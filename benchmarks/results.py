"""Print and draw the learning results from their CSVs, after rerunning the claims that you name.

python benchmarks/results.py [pong] [sticky] [games] [breakout] [der] [--precision bfloat16]
"""

import argparse
import csv
import multiprocessing
from statistics import median

import numpy as np
from harness import ROOT, machine
from matplotlib.figure import Figure
from results_runs import GAMES_IN_MEAN, Plan, run

FIGURES = ROOT / "docs/figures"
GOAL, TEN_MINUTES, EQUAL_STEPS, MILLION_FRAMES = 18, 600, 50_000, 250_000
MOST_STEPS = 600_000  # the preset's own budget

BREAKOUT = [
    Plan("dqn", "Breakout", s, steps=750_000, evaluate_at_seconds=TEN_MINUTES) for s in (0, 1)
]
DQN = [
    BREAKOUT[0],
    Plan("dqn", "Qbert", 0, evaluate_at_seconds=TEN_MINUTES),
    Plan("dqn", "MsPacman", 0, evaluate_at_seconds=TEN_MINUTES, evaluate_at_step=EQUAL_STEPS),
]
CLAIMS = {
    "pong": [Plan("fast", "Pong", seed, "classic", MOST_STEPS, GOAL) for seed in range(40, 45)],
    "sticky": [Plan("fast", "Pong", 40, "sticky", MOST_STEPS, GOAL)],
    "games": [
        *DQN,
        BREAKOUT[1],
        *(Plan("fast", plan.game, 0, evaluate_at_seconds=TEN_MINUTES) for plan in DQN),
    ],
    "breakout": BREAKOUT,
    "der": [
        *(Plan(agent, "Qbert", 1, evaluate_at_step=EQUAL_STEPS) for agent in ("der", "dqn")),
        Plan("der", "MsPacman", 0, evaluate_at_step=EQUAL_STEPS),
        DQN[2],
        *(Plan("dqn", "MsPacman", seed, evaluate_at_step=EQUAL_STEPS) for seed in (1, 2)),
    ],
}


def read(plan, kind="training"):
    """Steps, seconds and scores."""
    with plan.path.open() as file:
        rows = [row[1:] for row in csv.reader(file) if row[0] == kind]
    return np.array(rows, float).reshape(-1, 3).T


def published(game):
    """Dopamine's DQN: the middle of each million frames in steps, and its mean, least and most."""
    with (ROOT / "dqn/reports/dopamine_dqn.csv").open() as file:
        rows = np.array([row[1:] for row in csv.reader(file) if row[0] == game], float)
    return (rows[:, 0] - 0.5) * MILLION_FRAMES, *rows[:, 1:].T


def running_mean(scores, games):
    return np.convolve(scores, np.ones(games), "valid") / games


def pong(plans):
    figure = Figure(figsize=(4.6, 3), layout="constrained")
    axes, times = figure.subplots(), []
    print(
        f"| Pong | Seed | Steps to a mean of {GOAL} | Minutes | Best mean |\n|---|---|---|---|---|"
    )
    for plan in plans:
        steps, seconds, scores = read(plan)
        means, minutes = running_mean(scores, GAMES_IN_MEAN), seconds[GAMES_IN_MEAN - 1 :] / 60
        reached = f"{steps[-1]:,.0f}" if means[-1] >= GOAL else f"not in {steps[-1]:,.0f}"
        print(
            f"| {plan.protocol} | {plan.seed} | {reached} | {minutes[-1]:.1f} | {max(means):.1f} |"
        )
        if plan.protocol == "classic":
            times.append(minutes[-1] if means[-1] >= GOAL else np.inf)
            axes.plot(minutes, means, label=f"seed {plan.seed}")
    print(f"\nThe median is {median(times):.1f} minutes.\n")
    axes.axhline(GOAL, color="grey", linewidth=0.5)
    axes.set(xlabel="minutes on one core", ylabel="mean of 20 games", title="agent=fast on Pong")
    axes.legend()
    return figure


def breakout(plans):
    figure = Figure(figsize=(4.6, 3), layout="constrained")
    axes, (middles, mean, least, most) = figure.subplots(), (c[:3] for c in published("Breakout"))
    print("| Breakout, million frames | First | Second | Third |\n|---|---|---|---|")
    for plan in plans:
        steps, _, scores = read(plan)
        million = (steps - 1) // MILLION_FRAMES
        whole = range(min(3, int(steps[-1] + 2_000) // MILLION_FRAMES))  # all but the last games
        means = [scores[million == index].mean() for index in whole]
        print(f"| seed {plan.seed} | {' | '.join(f'{value:.1f}' for value in means)} |")
        (line,) = axes.plot(running_mean(steps, 100) / 1e3, running_mean(scores, 100), alpha=0.4)
        axes.plot(middles[whole] / 1e3, means, "s", c=line.get_color(), label=f"seed {plan.seed}")
    ranges = (f"{low:.1f} to {high:.1f}" for low, high in zip(least, most, strict=True))
    print(f"| Dopamine | {' | '.join(ranges)} |\n")
    spread = [mean - least, most - mean]
    axes.errorbar(middles / 1e3, mean, spread, fmt="k.", capsize=6, label="Dopamine, 5 runs")
    axes.set(xlabel="thousands of steps", ylabel="score", title="agent=dqn on Breakout")
    axes.legend()
    return figure


def scores(plans, kind):
    print("| Game | Agent | Seed | Steps | Minutes | Evaluation | Training |")
    print("|---" * 7 + "|")
    for plan in sorted(plans, key=lambda plan: plan.game):
        steps, seconds, found = read(plan, kind)
        ended, _, played = read(plan)
        cells = (
            f"{plan.game} | `{plan.agent}` | {plan.seed} | {steps[0]:,.0f} | {seconds[0] / 60:.1f}",
            mean_and_error(found),
            mean_and_error(played[ended <= steps[0]][-GAMES_IN_MEAN:]),
        )
        print(f"| {' | '.join(cells)} |")
    print()


def mean_and_error(values):
    return f"{values.mean():,.1f} ± {values.std(ddof=1) / len(values) ** 0.5:,.1f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("claims", nargs="*", metavar="CLAIM")
    parser.add_argument("--precision", default="float32", choices=["float32", "bfloat16"])
    args = parser.parse_args()
    if unknown := set(args.claims) - CLAIMS.keys():
        parser.error(f"{min(unknown)} is not one of {', '.join(CLAIMS)}")
    claims = {
        name: [plan._replace(precision=args.precision) for plan in plans]
        for name, plans in CLAIMS.items()
    }
    if wanted := list(dict.fromkeys(plan for name in args.claims for plan in claims[name])):
        spawn = multiprocessing.get_context("spawn")
        with spawn.Pool(machine.usable_cores(), maxtasksperchild=1) as pool:
            pool.map(run, wanted, chunksize=1)

    done = {name: [p for p in plans if p.path.exists()] for name, plans in claims.items()}
    suffix = "" if args.precision == "float32" else f"_{args.precision}"
    if done["pong"]:
        pong(done["pong"] + done["sticky"]).savefig(FIGURES / f"pong_curve{suffix}.png", dpi=100)
    if done["breakout"]:
        breakout(done["breakout"]).savefig(FIGURES / f"breakout_curve{suffix}.png", dpi=100)
    scores(done["games"], "timed")
    scores(done["der"], "stepped")
    for plan in dict.fromkeys(p for plans in claims.values() for p in plans if not p.path.exists()):
        print(f"Not run: {plan.path.stem}")
