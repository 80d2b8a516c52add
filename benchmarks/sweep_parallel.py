"""Two jobs in turn, and the same two at once. Each whole command is timed."""

import subprocess
import tempfile
import time

from harness import DQN, hardware

print(hardware())
for launcher in ("local", "parallel"):
    with tempfile.TemporaryDirectory() as directory:
        words = [f"launcher={launcher}", "env=CartPole-v1", "steps=20000", "seed=0,1"]
        start = time.perf_counter()
        subprocess.run([*DQN, "train", *words], cwd=directory, check=True, capture_output=True)
        print(f"launcher={launcher}: {time.perf_counter() - start:.1f} s")
