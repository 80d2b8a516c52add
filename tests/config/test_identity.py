"""A hash changes with all that can change a result, and with nothing else."""

import importlib
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import gymnasium
import pytest
import torch

from dqn.config import identity
from dqn.config.arguments import configure as from_python
from dqn.config.fingerprint import fingerprint
from dqn.config.user_code import UserCode, name_of
from tabular.registry import register_envs

FILES = {
    "lab.py": '''
import gymnasium
import lab_helper
from gymnasium.envs.toy_text import FrozenLakeEnv

SCALE = 2.0
OPTIONS = {"power": 2, "calls": 0}
DECAY = 0.75
UNUSED = 1

def loss(q, target):
    """A loss."""
    global DECAY
    import lab_late
    DECAY *= 0.5
    OPTIONS["calls"] += 1
    if "a" in {"a", "b", "c"}:
        return SCALE * lab_helper.error(q, target) ** OPTIONS["power"] + lab_late.OFFSET

class Base:
    WIDTH = 16

class Net(Base):
    @property
    def depth(self):
        return 3

class Lake(FrozenLakeEnv):
    def step(self, action):
        return super().step(action % 4)

gymnasium.register("Lab-v0", "lab:Lake", max_episode_steps=50)
LAKE = "gymnasium.envs.toy_text:FrozenLakeEnv"
gymnasium.register("LabVariant-v0", LAKE, kwargs={"map_name": "8x8"})
''',
    "lab_helper.py": "def error(a, b):\n    return a - b\n",
    "lab_late.py": "OFFSET = 0.125\n",
}


@pytest.fixture
def lab(monkeypatch):
    """Write the user's modules, with one edit, and forget the ones that were imported."""
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def forget():
        for name in FILES:
            sys.modules.pop(name.removesuffix(".py"), None)
        for env_id in ("Lab-v0", "LabVariant-v0"):
            gymnasium.registry.pop(env_id, None)

    def write(old="", new=""):
        forget()
        assert old in "".join(FILES.values())
        for name, text in FILES.items():
            Path(name).write_text(text.replace(old, new))
        importlib.invalidate_caches()

    yield write
    forget()


OWN = "agent.loss=lab:loss agent.network=lab:Net"


def hashes(config):
    code = UserCode.named_in(config)
    return identity.source_hash(config, code), identity.env_hash(config, code)


@pytest.mark.parametrize(
    ("env", "edits"),
    [
        (
            "lab:Lab-v0",
            {
                ("SCALE * ", "SCALE + "): "agent",
                ("SCALE = 2.0", "SCALE = 3.0"): "agent",
                ('"power": 2', '"power": 4'): "agent",
                ("DECAY = 0.75", "DECAY = 0.25"): "agent",
                ("a - b", "b - a"): "agent",
                ("0.125", "0.25"): "agent",
                ("WIDTH = 16", "WIDTH = 32"): "agent",
                ("return 3", "return 4"): "agent",
                ("% 4", "% 2"): "env",
                ("steps=50", "steps=60"): "env",
                ("UNUSED = 1", "UNUSED = 2"): "",
                ('"""A loss."""', "# A comment.\n"): "",
                ("class Base:", 'class Base:\n    """New."""\n'): "",
                ("(action % 4)", "(\n            action % 4,\n        )"): "",
            },
        ),
        ("lab:Lake", {("% 4", "% 2"): "env"}),
        ("lab:LabVariant-v0", {("8x8", "4x4"): "env"}),
    ],
)
def test_an_edit_changes_the_hash_of_what_it_affects(lab, configure, env, edits):
    config = configure(f"env={env} {OWN}")
    lab()
    before = hashes(config)
    for edit, affected in edits.items():
        lab(*edit)
        after = hashes(config)
        changed = (after[0] != before[0], after[1] != before[1])
        assert changed == (affected == "agent", affected == "env"), edit


def test_an_id_is_the_users_own_if_their_module_registered_it(lab, configure):
    lab()
    importlib.import_module("lab")
    textbook = "textbook/Cliff-v0"
    register_envs()
    found = {
        env: hashes(configure(f"env={env}"))
        for env in ("Lab-v0", "LabVariant-v0", "Pong", "Taxi-v4", textbook)
    }
    assert [env for env, (_, env_hash) in found.items() if env_hash] == ["Lab-v0", "LabVariant-v0"]
    assert len({source for source, _ in found.values()}) == 1


def test_another_process_agrees(lab, configure):
    lab()
    script = (
        "import lab; from dqn.config.fingerprint import fingerprint;"
        "print(fingerprint([lab.loss, lab.Net, 'Lab-v0'], 1))"
    )
    path = os.pathsep.join([os.environ["PYTHONPATH"], str(Path.cwd())])
    variables = os.environ | {"PYTHONHASHSEED": "123", "PYTHONPATH": path}
    there = subprocess.check_output(
        [sys.executable, "-c", script], env=variables, cwd="..", text=True
    )
    module = importlib.import_module("lab")
    module.loss(1, 2)
    assert there.strip() == fingerprint([module.loss, module.Net, "Lab-v0"], 0)


def notebook(cell, **variables):
    """The variable `f` of code that has no source file."""
    namespace = {"__name__": "__main__", "partial": partial, "torch": torch, **variables}
    exec(cell, namespace)
    return namespace["f"]


COEFFICIENTS = [
    "f = lambda x: c * x",
    "f = lambda x, scale=c: scale * x",
    "def make(k):\n return lambda x: k * x\nf = make(c)",
    "f = partial(pow, exp=c)",
    "weights = torch.tensor([c]).bfloat16()\nf = lambda x: weights.clone().mul_(x)",
    "huber = torch.nn.HuberLoss(delta=c)\nf = lambda x: huber(torch.ones(1), torch.ones(1))",
    "@torch.no_grad()\ndef f(x):\n return [c * y for y in (x, x)]",
    "log = []\ndef f(x):\n log.append(x)\n return c",
    "n = 0\ndef f(x):\n global n, last\n n += 1\n last = x\n return c, last",
    "def f(x, log=[]):\n log.append(x)\n return c",
    "def g(x, log, k):\n log[x] = k\nf = partial(g, log={}, k=c)",
    "def f(x):\n f.calls += 1\n f.last = x\n return c, f.last\nf.calls = 0",
    "from collections import defaultdict\nlog = defaultdict(list)\n"
    "def f(x):\n log['x'].append(c)\n return log",
    "import random, itertools\nr, n = random.Random(), itertools.count()\n"
    "f = lambda x: c * r.random() + next(n)",
    "def make(k):\n n, m = 0, [0]\n"
    " def f(x):\n  nonlocal n\n  n += k\n  m[0] += 1\n return f\nf = make(c)",
    """
class F:
    made, log = 0, []
    def __init__(self, k):
        self.k, self.calls, self.seen = k, 0, {}
    def __call__(self, x):
        self.calls += 1
        self.last = self.seen[x] = x
        self.log.append(x)
        type(self).made += 1
f = F(c)""",
    """
class F(torch.nn.Module):
    def __init__(self, k):
        super().__init__()
        self.k, self.net = k, torch.nn.Sequential(torch.nn.Linear(1, 1), torch.nn.BatchNorm1d(1))
        self.register_buffer("mean", torch.zeros(1))
    def forward(self, x):
        self.mean.add_(self.net(torch.rand(2, 1)).sum().detach() + 1)
        self.eval()
f = F(c)""",
    """
import dataclasses
@dataclasses.dataclass(slots=True)
class F:
    k: float
    calls: int = 0
    def count(self, x):
        self.calls += 1
f = F(c).count""",
]


@pytest.mark.parametrize("cell", COEFFICIENTS, ids=range(len(COEFFICIENTS)))
def test_coefficients_count_and_state_does_not(cell):
    used, same, other = (notebook(cell, c=c) for c in (0.5, 0.5, 0.25))
    for x in (1, 2):
        used(x)
    assert fingerprint(used, 0) == fingerprint(same, 0) != fingerprint(other, 0)


@pytest.mark.parametrize(
    "cell",
    [
        "f = lambda: seed",
        "f = lambda seed=seed: seed",
        "import argparse\nargs = argparse.Namespace(seed=seed)\nf = lambda: print(args)",
        "options = {'seed': seed, 'directory': str(seed), 'k': 1}\nf = lambda: options['k']",
    ],
)
def test_a_loop_over_seeds_keeps_the_hash(cell):
    assert len({fingerprint(notebook(cell, seed=seed), seed) for seed in range(3)}) == 1


def test_partials_are_kept_apart_and_named():
    lakes = [partial(gymnasium.make, "FrozenLake-v1", is_slippery=value) for value in (True, False)]
    first, second = (from_python("sarsa", (), {"env": lake}) for lake in lakes)
    assert identity.env_hash(*first) != identity.env_hash(*second)
    assert identity.source_hash(*first) == identity.source_hash(*second)
    assert second[0].env.endswith(":<make(FrozenLake-v1, is_slippery=False)>")
    assert name_of(partial(print, token="hush")) == "builtins:<print(token=...)>"
    assert name_of(torch.nn.HuberLoss(delta=0.5)).endswith(":<HuberLoss(delta=0.5)>")


def test_the_policy_that_a_run_reads_has_a_hash(configure):
    config, found = configure("agent.warm_start=base"), []
    Path("base").mkdir()
    for content in (b"one", b"two"):
        Path("base/policy.safetensors").write_bytes(content)
        found.append(identity.inputs_hash(config))
    assert found[0] != found[1] and identity.inputs_hash(configure()) is None


SOURCE = '''"""A module."""

def f(x):
    if x:
        g(x, "# a")
    return (x,)
'''


@pytest.mark.parametrize(
    ("file", "old", "new", "matters"),
    [
        ("dqn/agent/a.py", "g(x", "h(x", True),
        ("dqn/agent/a.py", "# a", "# b", True),
        ("dqn/agent/a.py", "    return", "        return", True),
        ("dqn/agent/a.py", "(x,)", "(x)", True),
        ("tabular/a.py", "g(x", "h(x", True),
        ("dqn/agent/a.py", '"""A module."""', "# It's one.", False),
        ("dqn/agent/a.py", "f(x):", 'f(x):  # why\n    """What\n    it does."""\n', False),
        ("dqn/agent/a.py", '(x, "# a")', "(\n  x,\n  '# a',  # why\n)", False),
        ("dqn/reports/a.py", "g(x", "h(x", False),
        ("tabular/textbook/figures.py", "g(x", "h(x", False),
    ],
)
def test_the_packages_hash(file, old, new, matters):
    path, found = Path(file), set()
    path.parent.mkdir(parents=True)
    for text in (SOURCE, SOURCE.replace(old, new)):
        path.write_text(text)
        found.add(identity.hash_of_package(Path()))
    assert len(found) == 1 + matters
