"""Final evaluation return and whole-process time on CartPole, for presets and seeds.

python benchmarks/cartpole.py --agents dqn --seeds 0 1 2 3 4 [KEY=VALUE ...]
"""

import argparse

from harness import DEEP_PRESETS, hardware, train

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("overrides", nargs="*")
parser.add_argument("--agents", nargs="+", default=[p for p in DEEP_PRESETS if p != "drq"])
parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
args = parser.parse_args()

print(hardware())
for agent in args.agents:
    for seed in args.seeds:
        with train(f"agent={agent}", "env=CartPole-v1", f"seed={seed}", *args.overrides) as done:
            print(f"{agent} seed {seed}: {done.run.score:.1f} in {done.seconds:.0f} s", flush=True)
