"""Time each feature, small and large, through Python and the command line.

python benchmarks/survey.py [PART ...]      presets.py and tabular_speed.py time the learners.
"""
# Each lambda is called within its own turn of a loop.
# ruff: noqa: B023

import contextlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import gymnasium
import numpy as np
from harness import DQN, LEARNING, UNSCALED, build, hardware, settle, speed

import dqn
import tabular

QUICK = ["eval.episodes=0", "eval.max_steps=300", "log.clip_frames=0"]


def seconds(call, times=1):
    start = time.perf_counter()
    for _ in range(times):
        call()
    return (time.perf_counter() - start) / times


def command(*words, code=0):
    def call():
        done = subprocess.run([*DQN, *map(str, words)], capture_output=True, text=True)
        assert done.returncode == code, done.stderr

    return seconds(call)


def start_up(_):
    for words, code in (("--help", 0), ("train --help", 0), ("train stpes=1", 2)):
        yield f"`dqn {words}`", f"{min(command(*words.split(), code=code) for _ in range(3)):.2f} s"


def runs(folder):
    for env, steps in (("Acrobot-v1", 800), ("Seaquest", 8_000)):
        ours, theirs = folder / f"python-{env}", folder / f"cli-{env}"
        tasks = {
            f"collect {steps:,} steps and save": (
                lambda: dqn.train(env=env, steps=steps, overrides=QUICK, run_dir=ours, quiet=True),
                ["train", f"env={env}", f"steps={steps}", *QUICK, f"run_dir='{theirs}'"],
            ),
            "resume and save": (
                lambda: dqn.resume(ours, steps=steps + 16, quiet=True),
                ["resume", theirs, f"steps={steps + 16}"],
            ),
            "evaluate 10 episodes of 300 steps": (
                lambda: dqn.evaluate(ours, episodes=10),
                ["eval", theirs, "--episodes", 10],
            ),
        }
        for name, (call, words) in tasks.items():
            yield f"{env}: {name}", f"{seconds(call):.2f} s; as a command {command(*words):.1f} s"
        policy = dqn.load(ours)
        batch = np.stack([policy.observation_space.sample()] * 1_000)
        policy.act(batch[0])
        one, many = (
            seconds(lambda: policy.act(batch[0]), 200),
            seconds(lambda: policy.q_values(batch)),
        )
        yield f"{env}: `act`; `q_values` of 1,000", f"{one * 1e3:.2f} ms; {many * 1e3:.1f} ms"


def environments(_):
    for shape in ([8], [2_000], [32, 32, 3], [96, 96, 3], [480, 640, 3]):
        env = ("env=survey_envs:Wander", f"+env_kwargs.shape={shape}", "agent.replay.capacity=5000")
        with build(
            "agent=dqn", *UNSCALED.split(), *env, *LEARNING, "agent.learning_starts=320"
        ) as agent:
            collecting = agent.envs.count / seconds(iter(agent).__next__, 20)
            settle(agent)
            figures = f"{collecting:,.0f}; {speed(agent, 1):,.0f} steps/s"
        yield f"Observations of {'×'.join(map(str, shape))}: collecting; learning", figures


def features(folder):
    wander, signs = "env=survey_envs:Wander +env_kwargs.shape=[8]", "env=survey_envs:Signs"
    cases = {
        "The default agent on a vector": wander,
        "With a callback at each log point": wander,
        "With an auxiliary loss": f"{wander} agent.auxiliary=survey_envs:cql",
        "With one marked as capturable": f"{wander} agent.auxiliary=survey_envs:capturable_cql",
        "With 2 workers": f"{wander} env_workers=2",
        "`pqn`": f"{wander} agent=pqn",
        "`pqn` with 64 environments": f"{wander} agent=pqn num_envs=64 agent.batch_size=512",
        "A mask of 20 actions": "env=survey_envs:Masked +env_kwargs.actions=20",
        "A mask of 4,000 actions": "env=survey_envs:Masked +env_kwargs.actions=4000",
        "A Dict of a vector and a 10×10 image": f"{signs} +env_kwargs.side=10",
        "The same with 64×64": f"{signs} +env_kwargs.side=64",
    }
    for index, (name, keys) in enumerate(cases.items()):
        words, steps = [*keys.split(), *QUICK], 3_000 if "64×64" in name else 20_000
        callbacks = [lambda event: event.log("mine", 1)] if "callback" in name else []
        call = seconds(
            lambda: dqn.train(
                overrides=words,
                steps=steps,
                callbacks=callbacks,
                run_dir=folder / f"python{index}",
                quiet=True,
            )
        )
        whole = command("train", *words, f"steps={steps}", f"run_dir='{folder}/cli{index}'")
        yield f"{name}, {steps:,} steps", f"{call:.1f} s; as a command {whole:.1f} s"


def exports(folder):
    for env in ("Acrobot-v1", "Seaquest"):
        run = dqn.train(env=env, steps=16, overrides=QUICK, run_dir=folder / env, quiet=True)
        for suffix in ("pt2", "onnx"):
            out = folder / f"{env}.{suffix}"
            call = seconds(lambda: dqn.export(run, out=out))
            out.unlink()
            whole = command("export", run.directory, "--out", out)
            yield f"{env}: export to .{suffix}", f"{call:.1f} s; as a command {whole:.1f} s"


def searches(folder):
    for agent, env, steps in (("q_learning", "Taxi-v4", 40_000), ("fast", "CartPole-v1", 10_000)):
        keys = f"agent={agent}", f"env={env}", f"steps={steps}"
        alone = command("train", *keys, f"run_dir='{folder / agent}'")
        with contextlib.chdir(folder):
            whole = command("tune", f"name={agent}", *keys, "--trials", 8)
        runs = len(list((folder / "runs" / agent).rglob("summary.json")))
        yield (
            f"`dqn tune`, 8 trials of {env}",
            f"{whole:.0f} s, {runs} runs; one alone {alone:.1f} s",
        )


def solvers(_):
    for states in (100, 2_000):
        mdp = tabular.random_mdp(states, 4, 3, seed=1)
        uniform = np.full((states, 4), 0.25)
        calls = {
            "`value_iteration`": lambda: tabular.value_iteration(mdp, 0.95),
            "`policy_iteration`": lambda: tabular.policy_iteration(mdp, 0.95),
            "`linear_programme`": lambda: tabular.linear_programme(mdp, 0.95),
            "`evaluate_policy`": lambda: tabular.evaluate_policy(mdp, uniform, 0.95),
        }
        for name, call in calls.items():
            yield f"{name}, {states:,} random states", f"{seconds(call) * 1e3:,.0f} ms"


def offline(folder):
    settings = tabular.Settings("q_learning", gamma=0.9)
    for rows in (1_000, 2_000_000):
        file, env = folder / f"{rows}.csv", gymnasium.make("Taxi-v4")
        times = [
            seconds(lambda: tabular.collect(env, file, steps=rows)),
            seconds(lambda: tabular.estimate(file)),
            seconds(lambda: tabular.stream(file, settings)),
        ]
        figures = "; ".join(f"{time:.2f}" for time in times)
        yield f"A file of {rows:,} rows: `collect`; `estimate`; `stream`", f"{figures} s"


PARTS = {
    part.__name__: part
    for part in (start_up, runs, environments, features, exports, searches, solvers, offline)
}

print(f"{hardware()}\n\n| What | Figure |\n|---|---|")
with tempfile.TemporaryDirectory() as directory:
    for part in sys.argv[1:] or PARTS:
        for what, figure in PARTS[part](Path(directory)):
            print(f"| {what} | {figure} |", flush=True)
