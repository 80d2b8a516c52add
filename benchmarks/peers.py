"""Steps per second beside other libraries, at equal work. Needs `pip install ".[peers]"`.

python benchmarks/peers.py [--work atari cartpole] [--rounds 3]

Each measurement is a process of its own, and the systems take turns. All use the GPU if there is
one. The clock runs over learning steps alone, and ours includes its logs and diagnostics.
"""

import argparse
import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time

from harness import hardware

WARM_UP, SETTLE = 800, 160  # steps before learning, and learning steps before the clock starts
ATARI = {"batch": 32, "every": 4}
CARTPOLE = {"batch": 64, "every": 2, "hidden": 256}  # the sizes of Stable-Baselines3's own recipe


def ours(work, steps, precision="float32"):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    import dqn

    sizes, start = ATARI if work == "atari" else CARTPOLE, WARM_UP + SETTLE
    overrides = (
        f"precision={precision} agent.learning_starts={WARM_UP} agent.epsilon.steps=0 "
        f"agent.epsilon.end=0.01 agent.batch_size={sizes['batch']} eval.episodes=0 "
        f"agent.train_every={sizes['every']} agent.hidden={sizes.get('hidden', 'auto')} "
        f"log.every={start} steps={start + steps}"
    )
    with tempfile.TemporaryDirectory() as directory:
        env = "Pong" if work == "atari" else "CartPole-v1"
        dqn.train(env=env, overrides=overrides.split(), run_dir=directory, quiet=True)
        first, *_, last = EventAccumulator(directory).Reload().Scalars("train/loss")
    return (last.step - first.step) / (last.wall_time - first.wall_time)


def stable_baselines3(work, steps, envs=1):
    import ale_py  # noqa: F401 (registers the games)
    from stable_baselines3 import DQN
    from stable_baselines3.common.env_util import make_atari_env, make_vec_env
    from stable_baselines3.common.vec_env import VecFrameStack

    if work == "atari":
        sizes, policy, more = ATARI, "CnnPolicy", {}
        env = VecFrameStack(make_atari_env("PongNoFrameskip-v4", envs, seed=0), 4)
    else:
        sizes, policy, more = CARTPOLE, "MlpPolicy", {"net_arch": [CARTPOLE["hidden"]] * 2}
        env = make_vec_env("CartPole-v1", envs, seed=0)
    model = DQN(
        policy,
        env,
        policy_kwargs=more,
        buffer_size=100_000,
        learning_starts=WARM_UP,
        batch_size=sizes["batch"],
        train_freq=max(sizes["every"] // envs, 1),
        gradient_steps=max(envs // sizes["every"], 1),
        exploration_initial_eps=0.01,
        exploration_final_eps=0.01,
        seed=0,
    )
    model.learn(WARM_UP + SETTLE)
    updates, start = model._n_updates, time.perf_counter()
    model.learn(steps, reset_num_timesteps=False)
    seconds = time.perf_counter() - start
    assert model._n_updates - updates == steps // sizes["every"]
    return steps / seconds


SYSTEMS = {
    "dqn-lab, float32": ours,
    "dqn-lab, bfloat16": lambda *args: ours(*args, precision="bfloat16"),
    "Stable-Baselines3, 1 environment": stable_baselines3,
    "Stable-Baselines3, 16 environments": lambda *args: stable_baselines3(*args, envs=16),
}


def compare(work, rounds):
    import torch

    steps = 16_000 if torch.cuda.is_available() else 1_280 if work == "atari" else 4_800
    native = work == "atari" and torch.cpu._is_avx512_bf16_supported()
    results = {name: [] for name in SYSTEMS if native or "bfloat16" not in name}
    for _ in range(rounds):
        for name, found in results.items():
            command = [sys.executable, __file__, "--one", name, work, str(steps)]
            output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
            found.append(json.loads(output.splitlines()[-1]))
    medians = {name: statistics.median(s for s, _ in found) for name, found in results.items()}
    print(f"\n| {work} | Steps/s | Range | dqn-lab in float32 is | Peak memory, MB |")
    print("|---" * 5 + "|")
    for name, found in results.items():
        speeds, memory = zip(*found, strict=True)
        print(
            f"| {name} | {medians[name]:,.0f} | {min(speeds):,.0f} to {max(speeds):,.0f} | "
            f"{medians['dqn-lab, float32'] / medians[name]:.2f}× | {max(memory) / 1e6:,.0f} |"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", nargs="+", default=["atari", "cartpole"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--one", nargs=3, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.one:
        name, work, steps = args.one
        speed = SYSTEMS[name](work, int(steps))
        print(json.dumps([speed, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024]))
    else:
        print(hardware())
        for work in args.work:
            compare(work, args.rounds)
