"""The default path computes what the plain code does, even after that code is edited."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from training import until_updates, weights

import dqn

ROOT = Path(dqn.__file__).parent.parent
PONG = "env=Pong agent.learning_starts=320 agent.replay.capacity=1000"
CARTPOLE = "env=CartPole-v1 agent.learning_starts=320"


@pytest.mark.parametrize(
    ("overrides", "shortcuts"),
    [
        (PONG, "sparse convolutions, a shared target pass"),
        (
            f"{PONG} agent=fast num_envs=4 agent.train_every=2",
            "sparse convolutions, a shared target pass",
        ),
        (PONG, "a shared target pass, recorded acting, recorded updates"),
        (CARTPOLE, "recorded acting, recorded updates"),
        (f"{CARTPOLE} agent=dqn", "a shared target pass, recorded acting, recorded updates"),
        (f"{CARTPOLE} agent=per", "a shared target pass, recorded acting, recorded updates"),
        (f"{CARTPOLE} agent=munchausen", "a shared target pass, recorded acting, recorded updates"),
        (f"{CARTPOLE} agent=rainbow", "recorded acting, recorded updates"),
    ],
)
def test_20_updates_agree_at_the_real_batch_size(build, caplog, monkeypatch, overrides, shortcuts):
    monkeypatch.setattr("dqn.speed.large_layers.prefers_onednn", lambda: "sparse" not in shortcuts)

    def moved(capture):
        training = build(f"{overrides} precision=float32 capture={capture}")
        before = weights(training)
        return training, weights(until_updates(training, 20)) - before

    (plain, wanted), (default, found) = moved(False), moved(True)
    found_shortcuts = default.machine["shortcuts"].replace("large dense layers, ", "")
    assert (plain.machine["shortcuts"], found_shortcuts) == ("none", shortcuts)
    assert not caplog.text
    assert default.metrics()["train/loss"] == pytest.approx(plain.metrics()["train/loss"], 1e-3)
    print(f"{overrides}: {torch.dist(found, wanted) / wanted.norm():.1e} of the weights' change")
    assert torch.dist(found, wanted) < 0.01 * wanted.norm()


# Prints how far the default path's weights end from the plain path's, in units of their change.
COMPARE = """
import json, sys, torch, dqn

def moved(overrides, capture):
    with dqn.build(overrides=overrides.split(), capture=capture, precision="float32") as training:
        parameters = list(training.agent.learner.online.parameters())
        weights = lambda: torch.cat([p.detach().flatten() for p in parameters])
        before = weights()
        for _ in training:
            if training.updates >= 12:
                return weights() - before, training.machine["shortcuts"]

for overrides in sys.argv[1:]:
    (plain, _), (default, shortcuts) = moved(overrides, False), moved(overrides, True)
    print(json.dumps([float(torch.dist(plain, default) / plain.norm()), shortcuts]))
"""
SMALL_PONG = f"{PONG} num_envs=2 agent.train_every=1 agent.learning_starts=80"
SMALL_PONG += " agent.batch_size=8 agent.lr=1e-3"


@pytest.fixture
def package():
    """A copy to edit, which Python finds first."""
    shutil.copytree(ROOT / "dqn", "dqn", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copytree(ROOT / "configs", "configs")
    return Path("dqn")


def compare(*runs, prelude=""):
    command = [sys.executable, "-c", prelude + COMPARE, *runs]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()], done.stderr


def edit(path, old, new):
    text = path.read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new), encoding="utf-8")


def test_gelu_in_the_torso_and_the_online_network_in_bellman(package):
    edit(package / "networks/torsos.py", "nn.ReLU(inplace=True)", "nn.GELU()")
    edit(
        package / "agent/targets.py",
        "q_target(batch.next_observation).max()",
        "q_online(batch.next_observation).max()",
    )
    (pong, cartpole), _ = compare(SMALL_PONG, CARTPOLE)
    assert pong[0] < 1e-3 and "sparse" not in pong[1]
    assert cartpole[0] < 1e-3 and "recorded updates" in cartpole[1]


def test_an_edit_that_no_shortcut_can_see_makes_it_step_aside(package):
    edit(
        package / "agent/network.py",
        "self.inputs(self.without_mask(observation), dtype)",
        "self.inputs(observation.roll(3 * self.training, -1), dtype)",  # only while learning
    )
    edit(package / "agent/learner.py", "self.tau = settings.tau", "self.tau = 1e-6")
    edit(package / "speed/large_layers.py", '"AMD" in', '"no maker" in')  # so that it is sparse
    ((distance, _),), said = compare(f"{SMALL_PONG} agent=double")
    assert distance < 1e-4
    assert "Not using sparse convolutions" in said and "Not using a shared target pass" in said


def test_pong_and_cartpole_train_without_the_speed_package(package):
    shutil.rmtree(package / "speed")
    # An editable install would supply the package from the checkout.
    prelude = "import sys; sys.meta_path[:] = [f for f in sys.meta_path if 'edit' not in repr(f)]"
    assert compare(SMALL_PONG, CARTPOLE, prelude=prelude)[0] == [[0, "none"]] * 2
