"""What each shortcut gains: the speed with all of them, over the speed without that one."""

import statistics

from harness import LEARNING, UNSCALED, build, hardware, settle, speed

print(f"{hardware()}\n\n| Run | Shortcut | Gain |\n|---|---|---|")
for run in (f"agent=dqn env=CartPole-v1 {UNSCALED}", "env=Pong", "env=Pong agent=fast"):
    # In bfloat16, which `auto` picks on some processors, there are no sparse convolutions.
    with build(*run.split(), "precision=float32", *LEARNING) as training:
        settle(training, updates=20)
        for name in training.shortcuts.in_use():
            if "recorded" not in name and training.shortcuts.recordings:
                continue  # it is inside the recordings, and cannot be switched
            ratios = []
            for _ in range(15):  # short turns, so that the machine's drift meets both alike
                speeds = []
                for active in (False, True):
                    for shortcut in training.shortcuts.installed:
                        shortcut.active = active or shortcut.name != name
                    speeds.append(speed(training, 0.3))
                ratios.append(speeds[1] / speeds[0])
            print(f"| `{run}` | {name} | {statistics.median(ratios):.2f}× |", flush=True)
