"""The default agent on the suite of small tasks, with no setting but `env` and `steps`.

python benchmarks/suite.py                      # the table, on all cores
python benchmarks/suite.py --tasks Taxi --seeds 2 agent.n_step=1
python benchmarks/suite.py --ablations          # each ingredient left out
python benchmarks/suite.py --longer             # ten times the steps
python benchmarks/suite.py --peer               # beside Stable-Baselines3

Needs `pip install ".[suite]"`. With `--log FILE`, scores are kept there, and are not run again.
"""

import argparse
import csv
import multiprocessing
import os
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

from harness import dqn, hardware, machine
from installs import require
from suite_tasks import TABLE, TASKS, share_of_best_rule

EXTRA = '-e ".[suite]"'
MODULES = {"LunarLander": "Box2D", "minatar": "minatar", "minigrid": "minigrid"}  # by a task's keys
ABLATED_TASKS = ("LunarLander", "MountainCar-short", "Cliff", "Trading-short")
ABLATIONS = {
    "Nothing": "",
    "Input scaling": "agent.standardize_inputs=false",
    "Return scaling": "agent.normalize_targets=false",
    "LayerNorm": "agent.layer_norm=false",
    "n-step returns": "agent.n_step=1",
    "Cutting them": "agent.cut_returns=false",
    "Held actions": "agent.exploration=epsilon_greedy",
    "Weight averaging": "agent.weight_averaging=0",
}


class Job(NamedTuple):
    task: str
    seed: int
    overrides: str = ""


def score_of(job, extras="eval.every=0 log.clip_frames=0"):
    """Earlier evaluations and their clips take time, and do not change the final score."""
    task = TASKS[job.task]
    words = f"{task.keys} steps={task.steps} seed={job.seed} {job.overrides} {extras}".split()
    with tempfile.TemporaryDirectory() as directory:
        run = dqn.train(overrides=words, run_dir=directory, quiet=True)
        return share_of_best_rule(task, dqn.load(run)) if task.rules else run.score / task.unit


def one_on_each_core():
    return multiprocessing.get_context("spawn").Pool(machine.usable_cores(), keep_to_one_core)


def keep_to_one_core():
    os.environ["DQN_CORES"] = "1"


def scores_of(jobs, log):
    rows = csv.reader(log.read_text().splitlines() if log.exists() else [])
    scores = {Job(task, int(seed), keys): float(score) for task, seed, keys, score in rows}
    missing = [job for job in jobs if job not in scores]
    keys = " ".join(TASKS[job.task].keys for job in missing)
    require(EXTRA, *(module for word, module in MODULES.items() if word in keys))
    with one_on_each_core() as pool:
        for job, score in zip(missing, pool.imap(score_of, missing), strict=True):
            scores[job] = score
            with log.open("a", newline="") as file:
                csv.writer(file, lineterminator="\n").writerow([*job, f"{score:.6g}"])
    return scores


def jobs_of(task, seeds, overrides=""):
    return [Job(task, seed, overrides) for seed in TASKS[task].seeds[:seeds]]


def listed(scores):
    return ", ".join(f"{score:.4g}" for score in scores).replace("-", "−")


def print_table(cells, log):
    scores = scores_of([job for jobs in cells for job in jobs], log)
    print("| Task | Target | Seeds that reach it | Median | Lowest, highest |\n" + "|---" * 5 + "|")
    for jobs in cells:
        found, target = [scores[job] for job in jobs], TASKS[jobs[0].task].target
        reached = f"{sum(score >= target for score in found)} of {len(found)}"
        figures = listed([target]), reached, listed([median(found)])
        print("|", " | ".join([jobs[0].task, *figures, listed([min(found), max(found)])]), "|")


def print_ablations(tasks, seeds, log):
    rows = {
        name: [jobs_of(task, seeds, keys) for task in tasks] for name, keys in ABLATIONS.items()
    }
    scores = scores_of([job for row in rows.values() for jobs in row for job in jobs], log)
    print(f"| Left out | {' | '.join(tasks)} |\n" + "|---" * (1 + len(tasks)) + "|")
    for name, row in rows.items():
        print("|", " | ".join([name, *(listed(map(scores.get, jobs)) for jobs in row)]), "|")


def timed(system, env, seed):
    """From making the agent to the end of its last evaluation. dqn-lab has all its defaults."""
    import suite_peer

    start = time.perf_counter()
    if system == "dqn-lab":
        score = score_of(Job(env.partition("-")[0], seed), extras="")
    else:
        score = suite_peer.train_and_score(env, seed, episodes=20)
    return score, time.perf_counter() - start


def print_beside_peer(seed):
    require(EXTRA, "stable_baselines3", "Box2D")
    from suite_peer import ZOO

    envs, columns = list(ZOO)[::-1], []  # so that the shortest is last, and no core waits long
    with one_on_each_core() as pool:
        for system in ("dqn-lab", "Stable-Baselines3"):
            columns.append(pool.starmap(timed, [(system, env, seed) for env in envs], 1))
    print("| Task | dqn-lab | Seconds | Stable-Baselines3 | Seconds |\n" + "|---" * 5 + "|")
    for env, *results in zip(envs, *columns, strict=True):
        print(f"| {env} |", *(f"{listed([score])} | {seconds:.0f} |" for score, seconds in results))
    ours, theirs = (sum(seconds for _, seconds in column) for column in columns)
    print(f"\ndqn-lab takes {ours / theirs:.0%} of the time.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--tasks", nargs="+", choices=TASKS)
    parser.add_argument("--seeds", type=int, help="how many")
    parser.add_argument("--log", type=Path)
    for mode in ("ablations", "longer", "peer"):
        parser.add_argument(f"--{mode}", action="store_true")
    args = parser.parse_args()
    print(f"{hardware()}\n")
    with tempfile.TemporaryDirectory() as scratch:
        log = args.log or Path(scratch, "scores.csv")
        if args.peer:
            print_beside_peer(TASKS["CartPole"].seeds[0])
        elif args.ablations:
            print_ablations(args.tasks or ABLATED_TASKS, args.seeds or 3, log)
        elif args.longer:
            tasks = args.tasks or ("LunarLander", "Breakout", "SpaceInvaders")
            steps = {task: f"steps={10 * TASKS[task].steps}" for task in tasks}
            print_table([jobs_of(task, args.seeds or 1, steps[task]) for task in tasks], log)
        else:
            keys = " ".join(args.overrides)
            print_table([jobs_of(task, args.seeds, keys) for task in args.tasks or TABLE], log)
