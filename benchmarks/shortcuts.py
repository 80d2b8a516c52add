"""What the shortcuts gain: the speed with all of them, over that without lanes or without any."""

import statistics
from contextlib import ExitStack
from unittest.mock import patch

from harness import LEARNING, build, hardware, settle, speed

RUNS = [
    "agent=dqn env=CartPole-v1",
    "agent=fast env=CartPole-v1",
    "agent=dqn env=SpaceInvaders precision=float32",
    "agent=dqn env=SpaceInvaders",
    "agent=rainbow env=SpaceInvaders",
    "agent=fast env=Pong",
]


def timer(stack, *overrides):
    """PyTorch has one number of threads, so each training's is set again for its turn."""
    import torch

    training = stack.enter_context(build(*overrides, *LEARNING))
    settle(training, updates=20)
    threads = torch.get_num_threads()
    return lambda: torch.set_num_threads(threads) or speed(training, 0.3)


print(f"{hardware()}\n\n| Run | Two lanes | All shortcuts |\n|---|---|---|")
for run in RUNS:
    with ExitStack() as stack:
        timers = [timer(stack, *run.split())]
        with patch("dqn.speed.shortcuts.gains_from_lanes", return_value=False):
            timers += [timer(stack, *run.split(), f"capture={on}") for on in (True, False)]
        # Short turns, so that the machine's drift meets all alike.
        ours, *others = zip(*([turn() for turn in timers] for _ in range(15)), strict=True)
    gains = (statistics.median(a / b for a, b in zip(ours, other, strict=True)) for other in others)
    print(f"| `{run}` | {' | '.join(f'{gain:.2f}×' for gain in gains)} |", flush=True)
