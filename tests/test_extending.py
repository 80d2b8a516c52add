"""The guide's own code, and the rule that a run's files cause no import."""

import re
import sys
from pathlib import Path

import pytest
import yaml
from runs import fingerprint
from switches import TINY
from torch import nn

import dqn

GUIDE = (Path(__file__).parents[1] / "docs/extending.md").read_text(encoding="utf-8")
MODULE, COMMANDS, SCRIPT = re.findall(r"```\w+\n(.*?)```", GUIDE, re.DOTALL)


@pytest.fixture
def mine():
    Path("mine.py").write_text(MODULE, encoding="utf-8")
    yield
    sys.modules.pop("mine", None)


def test_the_guides_commands(cli, mine):
    for line in COMMANDS.splitlines():
        result = cli(line.removeprefix("dqn "))
        assert result.code == 0, result.err
    assert "Finished 3,008 steps" in result.out
    for command in ("eval runs/mine", "resume runs/mine steps=4000"):
        assert "add --import mine" in cli(command).err
    with pytest.raises(dqn.BadInput, match="--import mine"):
        dqn.load("runs/mine")


def test_the_guides_script(mine, monkeypatch, capsys):
    monkeypatch.syspath_prepend(".")
    exec(SCRIPT, {})
    assert capsys.readouterr().out.splitlines()[-1] in ("0", "1")


@pytest.mark.parametrize("part", ["agent.loss=mine:log_cosh", "agent.target=mine:expected_sarsa"])
def test_own_parts_change_what_is_learnt(cli, mine, part):
    cli(f"train env=CartPole-v1 steps=40 {TINY} run_dir=plain")
    cli(f"train env=CartPole-v1 steps=40 {TINY} run_dir=own {part}")
    assert fingerprint(Path("plain"))["weights"] != fingerprint(Path("own"))["weights"]


def test_objects_with_state_and_randomness_resume_exactly():
    def torso(shape):
        return nn.Sequential(nn.Linear(*shape, 8), nn.BatchNorm1d(8), nn.Dropout())

    whole, half = (
        dqn.train(env="CartPole-v1", network=torso, steps=steps, overrides=TINY.split())
        for steps in (80, 40)
    )
    with pytest.raises(dqn.BadInput, match="give it again as network="):
        dqn.resume(half.directory, steps=80)
    dqn.resume(half.directory, steps=80, network=torso)
    assert fingerprint(half.directory) == fingerprint(whole.directory)


def test_an_own_convolution_may_view_its_features():
    class Torso(nn.Conv2d):
        def __init__(self, shape):
            super().__init__(shape[0], 4, 3)

        def forward(self, image):
            assert 0 <= image.min() <= image.max() <= 1
            return super().forward(image).view(len(image), -1)

    run = dqn.train(env="toys:pixels", network=Torso, steps=40, overrides=TINY.split())
    assert run.summary["updates"] == 6


def test_a_loss_of_the_wrong_shape_is_named():
    with pytest.raises(dqn.RunFailed, match="one loss for each"):
        dqn.train(env="CartPole-v1", loss=nn.functional.mse_loss, overrides=TINY.split())


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("env", "planted:Env-v0"),
        ("env", "${oc.decode:planted}"),
        ("network", "planted:Net"),
        ("network", "sys:exit"),
        ("_target_", "planted.go"),
    ],
)
def test_a_strangers_run_imports_and_calls_nothing(cli, monkeypatch, key, value):
    cli(f"train env=CartPole-v1 steps=40 {TINY} run_dir=run")
    monkeypatch.chdir("run")
    Path("planted.py").write_text("open('ran', 'w')")
    config = yaml.safe_load(Path("config.yaml").read_text())
    (config["agent"] if key == "network" else config)[key] = value
    Path("config.yaml").write_text(yaml.safe_dump(config))
    assert cli("eval .").code == cli("resume . steps=80").code == 2
    assert not Path("ran").exists()
