"""Draw the README's curve from an episodes.csv: python benchmarks/pong_curve.py [FILE]"""

import sys

import numpy as np
from harness import ROOT
from matplotlib.figure import Figure

path = sys.argv[1] if sys.argv[1:] else ROOT / "benchmarks/data/fast_pong_classic_seed0.csv"
steps, returns = np.loadtxt(path, delimiter=",", skiprows=1, usecols=(0, 1), unpack=True)
means = np.convolve(returns, np.ones(20) / 20, "valid")
if means.max() >= 18:
    print(
        f"The mean of 20 games first reaches 18 at step {steps[19 + (means >= 18).argmax()]:,.0f}."
    )

figure = Figure(figsize=(4.6, 3), layout="constrained")
axes = figure.subplots()
axes.plot(steps / 1000, returns, ".", markersize=3, alpha=0.4, label="game")
axes.plot(steps[19:] / 1000, means, color="C0", label="mean of the last 20")
axes.set(xlabel="thousands of steps", ylabel="score", title="agent=fast on Pong, one seed")
axes.legend()
figure.savefig(ROOT / "docs/figures/pong_curve.png", dpi=100)
