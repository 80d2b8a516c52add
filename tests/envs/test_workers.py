"""Environments in other processes."""

import os
import random
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import gymnasium
import numpy as np
import psutil
import pytest
from runs import curves, fingerprint
from switches import TINY
from training import until_step

import dqn
from dqn.runs.run import Run
from dqn.training import deep


def workers():
    return [p for p in psutil.Process().children() if "dqn.envs.workers" in p.cmdline()]


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def is_left(process):
    """Of this test's workers and their children, even if it has lost its parent."""
    if process.info["cwd"] == str(Path.cwd()) and process.pid != os.getpid():
        psutil.wait_procs([process], timeout=0.1)
        return is_alive(process)
    return False


def lasting(run):
    logged = {tag: points for tag, points in curves(run.directory).items() if "perf" not in tag}
    return fingerprint(run.directory), logged, run.score


def test_workers_give_the_results_of_the_training_process_and_resume_exactly():
    keys = f"env=tasks:Inventory frame_stack=2 {TINY} num_envs=3 log.every=99 eval.episodes=2"
    here = dqn.train(overrides=keys.split(), steps=297, eval={"every": 198})
    apart = dqn.train(overrides=keys.split(), steps=198, env_workers=2)
    dqn.resume(apart, steps=297, imports="tasks", overrides=["env_workers=1"])
    assert lasting(apart) == lasting(here) and "info/fill_rate" in lasting(here)[1]
    assert apart.summary["exact"] and not workers()


def test_a_class_and_an_id_that_exist_only_in_this_process(build, monkeypatch):
    """As in a notebook. It also prints, and draws from the global generators."""

    class Local(gymnasium.Env):
        observation_space = action_space = gymnasium.spaces.Discrete(9)

        def reset(self, *, seed=None, options=None):
            return 0, {}

        def step(self, action):
            print("stepping")
            return random.randrange(9), 0.0, False, False, {}

    spec = gymnasium.envs.registration.EnvSpec("Local-v0", Local)
    monkeypatch.setitem(gymnasium.registry, "Local-v0", spec)
    here, apart = (until_step(build(f"env=Local-v0 env_workers={n}"), 64) for n in (0, 1))
    assert np.array_equal(here.envs.observation, apart.envs.observation)
    assert len(np.unique(here.envs.observation)) > 1


def faulty(fault):
    class Faulty(gymnasium.Wrapper):
        steps = 0

        def step(self, action):
            self.steps += 1
            if self.steps == 5:
                fault()
            return self.env.step(action)

    return lambda: Faulty(gymnasium.make("CartPole-v1"))


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        (lambda: 1 / 0, r"raised ZeroDivisionError.*, line \d+"),
        (
            lambda: os.kill(os.getpid(), signal.SIGSEGV) if os.fork() else time.sleep(600),
            r"killed by SIGSEGV.*, line \d+",
        ),
        (lambda: time.sleep(60), r"hung in its worker, at.*, line \d+.*timeout=2 seconds"),
    ],
)
def test_a_workers_fault_is_named_and_leaves_no_orphan(fault, said):
    with pytest.raises(dqn.RunFailed, match=said):
        dqn.train(env=faulty(fault), overrides=TINY.split(), env_workers=2, env_worker_timeout=2)
    assert not [p for p in psutil.process_iter(["cwd"]) if is_left(p)]


@pytest.mark.skipif(sys.platform == "win32", reason="needs process groups")
@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
def test_workers_outlast_ctrl_c_for_the_save_and_not_their_parent(name):
    words = f"train env=CartPole-v1 {TINY} steps=1e9 env_workers=2 checkpoint.every=200 run_dir=run"
    command = [sys.executable, "-m", "dqn", *words.split()]
    with subprocess.Popen(command, start_new_session=True) as run:
        while not list(Path().glob("run/checkpoint/state-*s")):
            assert run.poll() is None
            time.sleep(0.01)
        children = psutil.Process(run.pid).children()
        os.killpg(run.pid, getattr(signal, name))
    assert len(children) >= 2
    deadline = time.monotonic() + 20
    while any(map(is_alive, children)):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    summary = Run(Path("run")).summary
    assert name == "SIGKILL" or summary["checkpoint_steps"] == summary["steps"] > 0


@pytest.mark.parametrize(
    ("env", "steps", "times"), [("tasks:Slow", 160, 1), ("CartPole-v1", 5000, 0)]
)
def test_a_run_that_waits_for_its_environment_says_so_once(
    build, monkeypatch, caplog, env, steps, times
):
    monkeypatch.setattr(deep, "WATCHED_SECONDS", 0.2)
    until_step(build(f"env={env} {TINY}"), steps)
    assert caplog.text.count("env_workers=") == times


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("env_workers=2", "threads"),
        ("frame_stack=2", "always stacks 4"),
        ("agent=sarsa env=Taxi-v4 env_workers=2", "tabular agent"),
        ("agent=sarsa env=Taxi-v4 frame_stack=2", "tabular agent"),
    ],
)
def test_keys_that_do_not_apply_are_refused(cli, words, said):
    result = cli(f"train {words}")
    assert result.code == 2 and said in result.err
