"""Steps per second of each preset on Pong, and what priorities and n-step returns cost.

python benchmarks/presets.py [--seconds 4] [PRESET ...]
"""

import argparse
import statistics

from harness import DEEP_PRESETS, LEARNING, build, hardware, learning, settle, speed

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("presets", nargs="*", default=DEEP_PRESETS)
parser.add_argument("--seconds", type=float, default=4)
args = parser.parse_args()

print(f"{hardware()}\n\n| Preset | Steps/s |\n|---|---|")
for preset in args.presets:
    with build(*learning(preset)) as agent:
        settle(agent)
        print(f"| `{preset}` | {speed(agent, args.seconds):,.0f} |", flush=True)

extras = ("agent.replay.prioritized=true", "agent.n_step=3")
with build(*LEARNING) as plain, build(*LEARNING, *extras) as both:
    settle(plain)
    settle(both)
    # Short turns, so that the machine's drift meets both alike.
    ratios = [speed(plain, 0.4) / speed(both, 0.4) for _ in range(30)]
print(f"\nPriorities and 3-step returns add {statistics.median(ratios) - 1:.1%} to a step's time.")
