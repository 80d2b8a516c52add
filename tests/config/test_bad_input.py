"""Bad input gets one message with the key, the value and what is allowed, and leaves nothing."""

import sys
from pathlib import Path

import pytest

import dqn

CARTPOLE = "env=CartPole-v1"
REFUSALS = {
    "stpes=1": "no key stpes. Did you mean steps?",
    "+stpes=1": "no key stpes. Did you mean steps?",
    "agent.gama=0.9": "Did you mean agent.gamma?",
    "+agent.replay.capacty=9": "Did you mean agent.replay.capacity?",
    "lr=1e-4": "Did you mean agent.lr?",
    "agent=q_learning env=Taxi-v4 agent.dueling=true": "agent.dueling is not a key of this agent",
    "agent=q_learning env=Taxi-v4 +agent.gama=1": "Did you mean agent.gamma?",
    "agent=rainbo": "Did you mean rainbow?",
    "env=Breakuot": "Did you mean Breakout?",
    "env=ALE/Breakuot-v5": "Did you mean Breakout?",
    "env=Cartpole-v1": "Did you mean CartPole-v1?",
    "env=Taxi-v3": "Taxi-v4",
    "env=nowhere:Mine-v0": "nowhere cannot be imported",
    "env=Pendulum-v1": "are continuous",
    "env=PongNoFrameskip-v4 atari.protocol=sticky": "means the classic protocol",
    "atari.protocol=stiky": "atari.protocol=stiky: should be 'auto', 'sticky' or 'classic'",
    "env_kwargs.frameskip=2": "env_kwargs.frameskip does not apply",
    f"{CARTPOLE} env_kwargs.gravty=1": "gravty",
    "steps=1.5": "steps=1.5: should be a valid integer",
    "steps=0": "steps=0: should be greater than or equal to 1",
    "steps=true": "steps=True: should be a number",
    "steps=1e30": "steps=1e+30",
    "steps=": "steps=: should be a valid integer",
    "steps": "cannot be read as KEY=VALUE",
    "~steps": "lacks the key steps",
    "seed=1,2": "--multirun",
    "seed=-1": "seed=-1",
    "agent.epsilon=0.1": "agent.epsilon is a section. Set agent.epsilon.start",
    "agent.learning_rate=0.1": "Did you mean agent.lr?",
    "agent=null": "preset's name",
    "name=../up": "name=../up",
    "agent.lr=nan": "agent.lr=nan: should be a finite number",
    "agent.lr=inf": "agent.lr=inf: should be a finite number",
    "agent.gamma=1.5": "agent.gamma=1.5: should be less than or equal to 1",
    "agent.hidden=big": "agent.hidden=big: should be a valid integer",
    "agent.hidden=0": "agent.hidden=0: should be greater than or equal to 1.",
    "agent.hidden=[64,0]": "agent.hidden=[64, 0]: 0 should be greater than or equal to 1.",
    "agent.hidden=[64,big]": "big should be a valid integer",
    "agent.hidden=[]": "at least 1 item",
    "agent.hidden=[true]": "agent.hidden=[True]: should hold only numbers",
    "agent.train_every=0": "agent.train_every=0: should be greater than or equal to 0.001.",
    "agent.train_every=true": "agent.train_every=True: should be a number",
    "agent.loss_kwargs=3": "agent.loss_kwargs=3: should be a valid dictionary",
    "agent.loss_kwargs.delta=nan": "agent.loss_kwargs.delta=nan: should be a number",
    "agent=sarsa env=Taxi-v4 agent.loss_kwargs.delta=1": "agent.loss_kwargs is for deep agents",
    "agent=sarsa env=Taxi-v4 +agent.auxiliary=a:b": "agent.auxiliary is for deep agents",
    "agent=sarsa env=Taxi-v4 agent.exploration=a:b": "agent.exploration is for deep agents",
    "env_kwargs.sizes=[1,2": "cannot be read as KEY=VALUE",
    "env_kwargs.token=${oc.env:A,${seed}}": "cannot be saved as a reference",
    f"{CARTPOLE} env_kwargs.token=${{oc.env:NOT_SET}}": "NOT_SET is not set",
    "agent.loss=l1": "agent.loss=l1: should be one of mse, huber",
    "agent=c51 agent.loss=huber": "has its own loss",
    "agent=c51 agent.v_min=20": "must be below",
    "agent=double agent.target_sync=0": "needs two networks",
    f"{CARTPOLE} agent.network=nature": "needs images",
    f"{CARTPOLE} agent.network=toys:Nothing": "toys has no function or class Nothing",
    "agent=q_learning": "is tabular, and env=Pong gives pixels",
    "agent=sarsa env=toys:pixels": "need a deep agent",
    "agent=sarsa env=Taxi-v4 agent.gamma=2": "agent.gamma is 2.0, but must be from 0 to 1",
    "agent=sarsa env=Taxi-v4 agent.epsilon.end=2": "agent.epsilon.end is 2.0",
    "agent=td env=Taxi-v4 agent.policy=nowhere": "nowhere",
    "device=gpu": "device=gpu: should be auto, cpu, cuda or cuda:N",
    f"{CARTPOLE} device=cuda:99": "device=cuda:99 cannot be used; device=cpu can. PyTorch finds",
    "agent.replay.capacity=10": "should be at least 80",
    f"{CARTPOLE} agent.replay.capacity=1e13": "this process may use",
    "num_envs=1 agent.replay.capacity=1e12": "this process may use",
    "missing.yaml": "missing.yaml is not a file",
}


@pytest.mark.parametrize(("overrides", "said"), REFUSALS.items())
def test_train_refuses(cli, overrides, said):
    result = cli(f"train {overrides}")
    assert result.code == 2
    assert said in result.err and result.err.count("\n") == 1
    assert not list(Path().iterdir())


def test_the_memory_limit_is_the_control_groups(cli, monkeypatch):
    limits = {"memory.max": [["1000000"], ["max"]], "cpu.max": []}
    monkeypatch.setattr("dqn.machine._cgroup_values", lambda name, *_: limits[name])
    assert "agent.replay.capacity=100000 needs" in cli(f"train {CARTPOLE}").err


def test_a_broken_interpolation_is_named(cli):
    result = cli("train steps=${nowhere}")
    assert result.code == 2 and "nowhere" in result.err


def test_broken_yaml_is_named(cli):
    Path("mine.yaml").write_text("steps: [1\n")
    assert "mine.yaml" in cli("train mine.yaml").err


@pytest.mark.parametrize("command", ["eval", "resume"])
def test_a_command_needs_a_run(cli, command):
    assert "nowhere is not a directory" in cli(f"{command} nowhere").err
    assert cli(f"{command} .").code == 2


def test_a_run_is_never_overwritten(cli):
    cli("train agent=td env=Taxi-v4 steps=100 run_dir=run")
    files = {path: path.read_bytes() for path in Path("run").rglob("*") if path.is_file()}
    assert "already holds a run" in cli(f"train {CARTPOLE} run_dir=run").err
    assert files == {path: path.read_bytes() for path in Path("run").rglob("*") if path.is_file()}


def test_python_gets_the_same_refusals():
    with pytest.raises(dqn.BadInput, match="Did you mean steps"):
        dqn.train(stpes=1)
    with pytest.raises(dqn.BadInput, match=r'Did you mean agent.lr\? .*\{"agent.lr": 0.1\}'):
        dqn.train(lr=0.1)
    with pytest.raises(dqn.BadInput, match=r"agent\.loss_kwargs\.f holds a builtin_function"):
        dqn.train(loss_kwargs={"f": print})
    with pytest.raises(dqn.BadInput, match=r"agent\.loss is for deep agents"):
        dqn.train("sarsa", "Taxi-v4", loss=print)
    with pytest.raises(dqn.BadInput, match="give a function as env"):
        dqn.train(env="CartPole-v1", env_kwargs={"thing": object()})


def test_a_missing_package_of_the_docs_is_named_with_its_install_line(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "minigrid", None)
    assert "pip install minigrid" in cli("train env=minigrid:MiniGrid-Empty-5x5-v0").err
    assert "pip install" not in cli("train env=mnie:Env").err


def test_a_dotted_key_as_an_argument_is_sent_to_overrides():
    with pytest.raises(dqn.BadInput, match=r"Write overrides={'atari.protocol': 'classic'}"):
        dqn.train(env="Pong", **{"atari.protocol": "classic"})
