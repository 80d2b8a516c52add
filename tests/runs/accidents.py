"""An environment to which things happen, and what the tests of them share."""

import ctypes
import os
import sys
import time
from pathlib import Path

import gymnasium

RUN = Path("run")
WALK = (
    "agent=q_learning env=accidents:Walk steps=1000 log.every=100 eval.every=200 eval.episodes=2 "
    "eval.max_steps=20 log.clip_frames=0"
)


class Walk(gymnasium.Env):
    """Five states in a ring. The variable ACCIDENT names what happens, at step 300 or as said."""

    observation_space = gymnasium.spaces.Discrete(5)
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self):
        self.steps, self.accident = 0, os.environ.get("ACCIDENT")
        if self.accident == "exit when made":
            sys.exit(0)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.time = 0
        return 0, {}

    def step(self, action):
        self.steps, self.time = self.steps + 1, self.time + 1
        self.state = (self.state + action + int(self.np_random.integers(2))) % 5
        if self.accident == "print":
            print("step", self.steps)
            print("step", self.steps, file=sys.stderr)
            sys.stdout.buffer.write(b"bytes\n")
        if self.steps == 300:
            self.have_the_accident()
        reward = float(self.accident if self.accident in ("nan", "inf") else self.state == 4)
        return self.state, reward, self.time == 10, False, {}

    def have_the_accident(self):
        if self.accident == "exit":
            sys.exit(0)
        if self.accident == "base exception":
            raise GeneratorExit("gone")
        if self.accident == "hang":
            Path("hanging").touch()
            time.sleep(600)
        if self.accident == "hang in C":  # holding the interpreter's lock, and deaf to signals
            mutex, libc = ctypes.create_string_buffer(128), ctypes.PyDLL(None)
            libc.pthread_mutex_init(mutex, None)
            libc.pthread_mutex_lock(mutex)
            libc.creat(b"hanging", 0o600)
            libc.pthread_mutex_lock(mutex)

    def close(self):
        if self.accident == "exit when closed" and self.steps > 100:
            sys.exit(0)


def contents(directory):
    """Every file's bytes and every folder's name."""
    return {path: path.is_file() and path.read_bytes() for path in Path(directory).rglob("*")}


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
