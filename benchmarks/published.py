"""PQN and DrQ beside their published scores. Each run is a whole `dqn train` process on one core.

python benchmarks/published.py control   # 10 runs of half a minute
python benchmarks/published.py pong      # PQN
python benchmarks/published.py assault   # DrQ
"""

import argparse
import csv
import os
from concurrent.futures import ThreadPoolExecutor
from statistics import fmean

from harness import hardware, machine, train

ATARI = "atari.protocol=classic eval.every=0"
GAMES = 20  # in the mean of the last training games
# Each with its seeds and the published score.
CLAIMS = {
    "control": [
        ("agent=pqn env=CartPole-v1", range(10, 15), "495 ± 7"),
        ("agent=pqn env=Acrobot-v1", range(10, 15), "−96 ± 6"),
    ],
    "pong": [(f"agent=pqn env=Pong {ATARI} steps=1e6", [0], "about −3")],
    "breakout": [(f"agent=pqn env=Breakout {ATARI} steps=1e6", [0], "about 15")],
    "assault": [(f"agent=drq env=Assault {ATARI} eval.episodes=100", [0], "580 ± 41")],
    "jamesbond": [(f"agent=drq env=Jamesbond {ATARI} eval.episodes=100", [0], "349 ± 57")],
}


def scores(overrides, seed):
    with train(*overrides.split(), f"seed={seed}", "log.clip_frames=0") as done:
        with (done.run.directory / "episodes.csv").open() as file:
            played = [float(row[1]) for row in list(csv.reader(file))[1:]]
        return done.run.score, fmean(played[-GAMES:]), done.seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("claims", nargs="+", choices=CLAIMS)
    rows = [row for name in parser.parse_args().claims for row in CLAIMS[name]]
    print(f"{hardware()}\n\n| Run | Evaluation | Last training games | Seconds | Published |")
    print("|---" * 5 + "|")
    with ThreadPoolExecutor(machine.usable_cores()) as pool:
        os.environ[machine.CORES_VARIABLE] = "1"
        runs = [[pool.submit(scores, keys, seed) for seed in seeds] for keys, seeds, _ in rows]
        for (keys, _, published), futures in zip(rows, runs, strict=True):
            columns = zip(*(future.result() for future in futures), strict=True)
            cells = [f"{fmean(c):.1f} ({min(c):.1f} to {max(c):.1f})" for c in columns]
            print(f"| `{keys}` | {' | '.join(cells)} | {published} |", flush=True)
