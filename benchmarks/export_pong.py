"""Whether an exported Pong agent scores as it does in `dqn eval`, where dqn-lab is not installed.

python -m venv OTHER && OTHER/bin/pip install onnxruntime "gymnasium[atari]" opencv-python-headless
python benchmarks/export_pong.py RUN --python OTHER/bin/python [--episodes 30] [--best]

The other Python plays with the program in docs/export.md, exactly as it is printed there.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import fmean

from installs import require
from scipy.stats import ttest_ind

import dqn

PAGE = Path(__file__).parent.parent / "docs/export.md"
DRIVER = """
import importlib.util, runpy, sys
if importlib.util.find_spec("dqn"):
    sys.exit("This Python has dqn-lab installed.")
if not all(map(importlib.util.find_spec, ["onnxruntime", "gymnasium", "ale_py", "cv2"])):
    packages = 'onnxruntime "gymnasium[atari]" opencv-python-headless'
    sys.exit(f"The other Python needs: {sys.executable} -m pip install {packages}")
play = runpy.run_path("pong.py")["play"]
print([float(play(seed)) for seed in range(int(sys.argv[1]))])
"""

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("run")
parser.add_argument("--python", type=Path, required=True)
parser.add_argument("--episodes", type=int, default=30)
parser.add_argument("--best", action="store_true")
args = parser.parse_args()
require("onnx onnxscript", "onnx", "onnxscript")

config = dqn.Run.open(args.run).config
if "pong" not in config.env.lower() or config.atari.protocol != "sticky":
    parser.error("the program in the docs plays Pong with sticky actions, and this run does not")
if (side := config.atari.frame_size) != 84:
    parser.error(f"the program in the docs has frames of 84×84, and this run has {side}×{side}")
blocks = re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)
[program] = [block for block in blocks if "ALE/Pong-v5" in block]

with tempfile.TemporaryDirectory() as folder:
    dqn.export(args.run, Path(folder, "pong.onnx"), best=args.best)
    Path(folder, "pong.py").write_text(program, encoding="utf-8")
    # -I ignores PYTHONPATH, through which the package might be found after all.
    command = [args.python.absolute(), "-I", "-c", DRIVER, str(args.episodes)]
    played = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE)
if played.returncode:
    sys.exit(played.returncode)

exported = json.loads(played.stdout)
own = [outcome.score for outcome in dqn.evaluate(args.run, best=args.best, episodes=args.episodes)]
for name, scores in {"ONNX Runtime": exported, "dqn eval": own}.items():
    print(f"{name}: mean {fmean(scores):.2f} of {' '.join(f'{score:g}' for score in scores)}")
print(f"Difference: {fmean(exported) - fmean(own):+.2f}")
if len(set(exported)) > 1 or len(set(own)) > 1:
    low, high = ttest_ind(exported, own, equal_var=False).confidence_interval()
    print(f"Its 95% interval (Welch): {low:+.2f} to {high:+.2f}")
