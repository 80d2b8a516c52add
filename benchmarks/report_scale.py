"""Time `dqn status` on 1,000 runs, and `dqn report` on 57 games × 2 agents × 5 seeds.

    python benchmarks/report_scale.py write DIR
    python benchmarks/report_scale.py time DIR

The logs are synthetic, and as long as those of 50 million steps (200 million frames) with games of
1,000 steps: 50,000 episodes and 200 evaluations of 10 each. They take 0.9 GB.
"""

import json
import subprocess
import sys
import time
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
from harness import DQN

from dqn import machine
from dqn.config.compose import compose
from dqn.config.validation import to_yaml, validate
from dqn.reports.published import random_and_human
from dqn.runs import csv_logs

STEPS, EPISODES, EVALUATIONS = 50_000_000, 50_000, 200
rng = np.random.default_rng(0)


def write_run(directory, text, **summary):
    directory.mkdir(parents=True)
    (directory / "config.yaml").write_text(text)
    common = {"format": 1, "target_steps": STEPS, "protocol": "sticky", "steps_per_second": 2500}
    (directory / "summary.json").write_text(json.dumps(common | summary))


def write_log(path, columns, *values):
    rows = zip(*(map(str, column.tolist()) for column in values), strict=True)
    path.write_text("\n".join(map(",".join, [columns, *rows])) + "\n")


def write(root):
    configs = {
        name: validate(compose([f"agent={name}", f"steps={STEPS}"])) for name in ("dqn", "rainbow")
    }
    for game, (random, human) in random_and_human().items():
        level = (human - random) * rng.lognormal(0, 1)
        for (agent, config), seed in product(configs.items(), range(5)):
            top = level * rng.lognormal(0.4 * (agent == "rainbow"), 0.2)

            def scores(steps, top=top, random=random):
                return np.round(
                    random + top * np.tanh(3 * steps / STEPS) * rng.gamma(9, 1 / 9, len(steps))
                )

            trained = np.linspace(1000, STEPS, EPISODES).astype(int)
            tested = np.arange(1, EVALUATIONS + 1).repeat(10) * (STEPS // EVALUATIONS)
            directory, returns = root / "study" / f"{game}_{agent}_{seed}", scores(tested)
            text = to_yaml(replace(config, env=game, seed=seed))
            write_run(
                directory, text, status="finished", steps=STEPS, eval_return=returns[-10:].mean()
            )
            seconds = np.round(trained / rng.uniform(2000, 2500), 3)
            lengths = np.full(EPISODES, 1000)
            write_log(
                directory / "episodes.csv",
                csv_logs.EPISODES,
                trained,
                scores(trained),
                lengths,
                seconds,
            )
            rest = rng.integers(2, size=(2, len(tested))), rng.random((2, len(tested)))
            write_log(
                directory / "evaluations.csv",
                csv_logs.EVALUATIONS,
                tested,
                returns,
                *rest[0],
                *rest[1],
            )
    for index in range(1000):  # for `running`, each run's lock has to be tried as well
        write_run(root / "many" / str(index), text, status="running", steps=1000 * index)


def measure(root):
    print(machine.processor())
    for words in (["status", root / "many"], ["report", root / "study"]):
        start = time.perf_counter()
        subprocess.run([*DQN, *words], check=True, capture_output=True)
        print(f"dqn {words[0]}: {time.perf_counter() - start:.2f} s")


{"write": write, "time": measure}[sys.argv[1]](Path(sys.argv[2]))
