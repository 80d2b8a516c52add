"""How often each 95% interval holds the truth, over simulated studies.

    python benchmarks/report_coverage.py [STUDIES]

Half the games have log-normal scores. In the others, a run fails outright three times in ten.
The truth comes from 200,000 seeds a game.
"""

import sys
from functools import partial

import harness  # noqa: F401 (puts the checkout on the path)
import numpy as np

from dqn.reports import statistics

STUDIES = int(sys.argv[1]) if sys.argv[1:] else 1000
rng = np.random.default_rng(0)


def draw(levels, seeds):
    skewed = [level * rng.lognormal(0, 0.4, seeds) for level in levels[::2]]
    failing = [
        level * np.where(rng.random(seeds) < 0.3, 0.1, 1) + rng.normal(0, 0.1, seeds)
        for level in levels[1::2]
    ]
    return skewed + failing


def coverage(estimate, levels, seeds, truth):
    studies = ([task for agent in levels for task in draw(agent, seeds)] for _ in range(STUDIES))
    estimates = (estimate(study, seed=i) for i, study in enumerate(studies))
    return np.mean([low <= truth <= high for _, low, high in estimates])


print(f"{STUDIES} studies each\ngames  seeds     IQM    mean  profile  improvement")
for games, seeds in ((1, 3), (1, 5), (1, 10), (2, 3), (5, 3), (5, 5), (5, 10), (26, 10)):
    x = rng.lognormal(0, 0.7, games)
    many, others = draw(x, 200_000), draw(0.8 * x, 200_000)
    threshold = np.quantile(many, [0.25])  # the profile is 0.75 there
    shares = [
        coverage(partial(statistics.bootstrap, statistics.iqm), [x], seeds, statistics.iqm(many)),
        coverage(partial(statistics.bootstrap, statistics.mean), [x], seeds, np.mean(many)),
        coverage(partial(statistics.bootstrap_profile, thresholds=threshold), [x], seeds, 0.75),
        coverage(
            statistics.bootstrap_improvement, [x, 0.8 * x], seeds, np.mean(np.greater(many, others))
        ),
    ]
    print(f"{games:5}  {seeds:5}  " + "  ".join(f"{share:6.1%}" for share in shares), flush=True)
