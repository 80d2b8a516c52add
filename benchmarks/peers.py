"""Steps per second beside other libraries, at equal work. Needs `pip install ".[peers]"`.

Each system trains in a process of its own. They take short turns, so that the machine's drift
meets all alike, and only one runs at a time. All use the GPU if there is one.
"""

import argparse
import multiprocessing
import os
import statistics
import time
from functools import partial

import peer_pqn
import psutil
from harness import hardware
from installs import require
from peer_systems import ENVS, Work, dqn_lab, stable_baselines3, tianshou

OURS = {"dqn-lab, float32": dqn_lab, "dqn-lab, defaults": partial(dqn_lab, defaults=True)}
SYSTEMS = OURS | {
    "SBX": partial(stable_baselines3, envs=ENVS, package="sbx"),
    "Stable-Baselines3, 1 environment": stable_baselines3,
    "Stable-Baselines3, 16 environments": partial(stable_baselines3, envs=ENVS),
    "Tianshou with EnvPool": tianshou,
}
PQN = {
    "dqn-lab, float32": peer_pqn.dqn_lab,
    "dqn-lab, defaults": partial(peer_pqn.dqn_lab, defaults=True),
    "A plain PyTorch loop": peer_pqn.plain_loop,
}
SETTLE = 16  # updates before the first turn, at least


class Turns:
    """Holds a system up between its turns, and times each."""

    def __init__(self, pipe, every, after):
        self.pipe, self.every, self.after, self.start, self.seconds = pipe, every, after, None, 0

    def tick(self, steps, updates):
        if updates < SETTLE or steps < self.after or steps % ENVS:
            return
        if self.start and time.perf_counter() - self.start[0] < self.seconds:
            return
        import torch

        if torch.cuda.is_available():
            torch.cuda.synchronize()
        now, speed = (time.perf_counter(), steps, updates), None
        if self.start:
            seconds, taken, made = (a - b for a, b in zip(now, self.start, strict=True))
            assert taken == made * self.every, f"unequal work: {made} updates in {taken} steps"
            speed = taken / seconds
        self.pipe.send(speed)
        self.seconds = self.pipe.recv()
        if self.seconds is None:
            raise SystemExit
        self.start = (time.perf_counter(), steps, updates)


def serve(name, work, pipe, after):
    del os.environ["GOMP_SPINCOUNT"]  # dqn-lab sets its own, and the peers keep their default
    # The peers would need much longer on Atari, and nothing in them gets quicker as a run goes on.
    turns = Turns(pipe, work.every, after if name in OURS or not work.atari else 0)
    (PQN if work.agent == "pqn" else SYSTEMS)[name](work, turns.tick)


def systems_for(work):
    """Only Tianshou has Rainbow. SBX is far behind on Atari, and far ahead on small networks."""
    if work.agent == "pqn":
        return list(PQN)
    if work.rainbow:
        return [*OURS, "Tianshou with EnvPool"]
    if work.atari:
        return [name for name in SYSTEMS if name != "SBX"]
    return [*OURS, "SBX", "Stable-Baselines3, 16 environments"]


def compare(title, work, rounds, seconds, after):
    context, pipes, processes = multiprocessing.get_context("spawn"), {}, {}
    for name in systems_for(work):
        pipes[name], theirs = context.Pipe()
        arguments = name, work, theirs, after
        processes[name] = context.Process(target=serve, args=arguments, daemon=True)
        processes[name].start()
        theirs.close()
        pipes[name].recv()
    speeds = {name: [] for name in pipes}
    for _ in range(rounds):
        for name, pipe in pipes.items():
            time.sleep(0.1)  # the last system's threads stop spinning
            pipe.send(seconds)
            speeds[name].append(pipe.recv())

    fastest = max(speeds.keys() - OURS.keys(), key=lambda name: statistics.median(speeds[name]))
    print(f"\n| {title} | Steps/s | Quartiles | × the fastest peer | Memory, MB |")
    print("|---" * 5 + "|")
    for name, process in processes.items():
        low, median, high = statistics.quantiles(speeds[name])
        ratio = statistics.median(a / b for a, b in zip(speeds[name], speeds[fastest], strict=True))
        memory = psutil.Process(process.pid).memory_info().rss / 1e6
        spread = f"{low:,.0f} to {high:,.0f}"
        print(f"| {name} | {median:,.0f} | {spread} | {ratio:.2f}× | {memory:,.0f} |", flush=True)
        pipes[name].send(None)
        process.join()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    titles = ["atari", "rainbow", "mlp64", "mlp128", "mlp256", "pqn-cartpole", "pqn-pong"]
    parser.add_argument("--work", nargs="+", default=titles, choices=titles)
    parser.add_argument("--game", default="SpaceInvaders", help="busy games favour us least")
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--seconds", type=float, default=1.5, help="of a turn")
    parser.add_argument("--after", type=int, default=30_000, help="steps before the first turn")
    args = parser.parse_args()
    require('-e ".[peers]"', "stable_baselines3", "sbx", "tianshou", "envpool", "cv2")
    works = {
        "atari": Work(args.game),
        "rainbow": Work(args.game, agent="rainbow"),
        "mlp64": Work("CartPole-v1", batch=32, hidden=64),
        "mlp128": Work("CartPole-v1", batch=128, hidden=128),
        "mlp256": Work("CartPole-v1", batch=128, hidden=256),
        "pqn-cartpole": Work("CartPole-v1", batch=128, every=32, agent="pqn"),
        "pqn-pong": Work("Pong", batch=256, every=64, agent="pqn"),
    }
    print(hardware())
    for title in args.work:
        compare(title, works[title], args.rounds, args.seconds, args.after)
