"""The guide's own code, and the rule that a run's files cause no import."""

import collections
import itertools
import re
import sys
from pathlib import Path

import pytest
import torch
import yaml
from runs import curves, fingerprint
from switches import TINY
from torch import nn
from training import until_updates

import dqn

GUIDE = (Path(__file__).parents[1] / "docs/extending.md").read_text(encoding="utf-8")
SECTIONS = dict(section.split("\n", 1) for section in GUIDE.split("\n## ")[1:])
MODULES = dict(re.findall(r"`(\w+)\.py`:\s+```python\n(.*?)```", GUIDE, re.DOTALL))
QUICK = "eval.episodes=1 eval.max_steps=20 log.clip_frames=0"


def block(section, language):
    return re.findall(rf"```{language}\n(.*?)```", SECTIONS[section], re.DOTALL)[-1]


@pytest.fixture
def mine(monkeypatch):
    for name, text in MODULES.items():
        Path(f"{name}.py").write_text(text, encoding="utf-8")
    yield
    for name in MODULES:
        sys.modules.pop(name, None)


def test_the_examples_are_short():
    examples = [*MODULES.values(), block("A metric and early stopping", "python")]
    assert len(examples) == 5
    assert all(len(text.splitlines()) < 20 for text in examples if text != MODULES["mine"])


@pytest.mark.parametrize(
    "section",
    [
        "A further loss",
        "A loss with weights of its own",
        "An exploration rule",
        "A network, loss, target or environment",
    ],
)
def test_the_guides_commands_change_the_run_and_resume_exactly(cli, mine, section):
    first, *rest = (line.removeprefix("dqn ") for line in block(section, "bash").splitlines())
    for line in (f"{first} {QUICK}", *rest):
        result = cli(line)
        assert result.code == 0, result.err
    (resumed,) = Path("runs").iterdir()
    plain = " ".join(word for word in first.split() if not word.startswith("agent."))
    for name, line in {"whole": first, "plain": plain}.items():
        assert cli(f"{line} {QUICK} steps=3000 run_dir={name}").code == 0
    assert fingerprint(resumed) == fingerprint(Path("whole")) != fingerprint(Path("plain"))
    assert dqn.status(resumed)[0]["steps"] == 3000
    assert "add --import" in cli("resume", resumed, "steps=4000").err


def test_the_guides_sweep(cli, mine):
    for line in block("Sweeping a coefficient", "bash").splitlines():
        more = f" {QUICK}" if "train" in line else ""
        result = cli(line.removeprefix("dqn ") + more)
        assert result.code == 0, result.err
    groups = [row["group"] for row in dqn.report("runs/alpha").tables["scores"]]
    assert groups == ["auxiliary_kwargs.alpha=0", "auxiliary_kwargs.alpha=0.5"]
    for pattern, alone in {"*alpha-0_*": "", "*alpha-0.5_*": "agent.auxiliary=cql:penalty"}.items():
        more = "agent.auxiliary_kwargs.alpha=0.5" if alone else ""
        whole = dqn.train(overrides=f"env=CartPole-v1 steps=3000 {QUICK} {alone} {more}".split())
        assert fingerprint(next(Path("runs/alpha").glob(pattern))) == fingerprint(whole.directory)


def test_the_guides_callback_logs_stops_and_resumes_exactly():
    names = {}
    exec(block("A metric and early stopping", "python"), names)
    resumed, whole = names["run"], dqn.train(env="CartPole-v1", callbacks=[names["watch"]])
    assert 2000 < resumed.summary["steps"] < 20_000 and resumed.score == whole.score is not None
    assert fingerprint(resumed.directory) == fingerprint(whole.directory)
    assert curves(resumed.directory)["mine/value_of_upright"][-1][1] > 4


@pytest.mark.parametrize("section", ["Your own loop", "A network, loss, target or environment"])
def test_the_guides_scripts(mine, monkeypatch, capsys, section):
    monkeypatch.syspath_prepend(".")
    exec(block(section, "python"), {})
    assert capsys.readouterr().out.splitlines()[-1] in ("0", "1")
    assert Path("runs").exists() == (section != "Your own loop")


def test_an_auxiliary_modules_weights_are_trained_and_its_loss_is_logged(mine, build):
    training = build(f"env=CartPole-v1 {TINY} agent.auxiliary=predictive:SelfPrediction")
    weight = next(training.agent.learner.auxiliary.parameters())
    before = weight.clone()
    assert 0 < until_updates(training, 3).metrics()["train/auxiliary_loss"] < 2
    assert not weight.equal(before)


def test_a_loop_of_ones_own_gives_the_weights_of_a_run(build):
    run = dqn.train(env="CartPole-v1", steps=60, overrides=TINY.split())
    training = build(f"env=CartPole-v1 steps=60 {TINY}")
    assert [event.step for event in training] == list(range(2, 61, 2))
    seen = [[0.0, 0.1, 0.0, -0.1]]
    assert training.policy.q_values(seen).tolist() == dqn.load(run).q_values(seen).tolist()


def with_arguments(q, target, *, power: int, scale=1.0):
    return scale * (q - target).abs() ** power


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"loss": with_arguments}, "needs the argument power: set agent.loss_kwargs.power"),
        (
            {"loss": with_arguments, "loss_kwargs": {"pwer": 2}},
            "no such argument. Did you mean power",
        ),
        (
            {"loss": with_arguments, "loss_kwargs": {"power": 2.5}},
            "power=2.5: should be a valid int",
        ),
        ({"loss": "huber", "loss_kwargs": {"delta": 0}}, "delta=0: should be greater than 0"),
        ({"exploration_kwargs": {"temperature": 1}}, "ez_greedy has no such argument"),
        ({"network_kwargs": {"depth": 1}}, "agent.network=auto takes no arguments"),
        ({"auxiliary_kwargs": {"alpha": 1}}, "need an agent.auxiliary"),
        ({"auxiliary": lambda: 0}, "should take 1 positional"),
        ({"auxiliary": lambda update: update.values.q}, "gave a Tensor of the shape .4, 2."),
        ({"auxiliary": lambda update: update.valeus}, "has no attribute 'valeus'"),
        ({"auxiliary": nn.LazyLinear(1)}, "argument named features"),
        (
            {"target": lambda batch, online, target: target(batch.observation)},
            "one target for each",
        ),
    ],
)
def test_a_wrong_part_is_refused_before_any_work(keys, said):
    with pytest.raises(dqn.BadInput, match=said):
        dqn.train(env="CartPole-v1", overrides=TINY.split(), **keys)
    assert not Path("runs").exists()


def test_a_rule_that_gives_no_actions_is_named():
    with pytest.raises(dqn.RunFailed, match="should give an integer from 0 to 1 for each of the 2"):
        dqn.train(env="CartPole-v1", overrides=TINY.split(), exploration=lambda choice: [0, 2])


@pytest.mark.parametrize("head", ["scalar", "c51", "qr"])
def test_a_target_may_be_a_plain_tensor(build, head):
    def rule(batch, q_online, q_target, *, value):
        return 0 * batch.reward + value

    overrides = f"env=toys:OneState {TINY} agent.head={head} agent.lr=0.05"
    training = until_updates(build(overrides, target=rule, target_kwargs={"value": 3}), 200)
    assert training.policy.q_values([0]).item() == pytest.approx(3, abs=0.3)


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

    keys = [*TINY.split(), "agent.standardize_inputs=false"]
    run = dqn.train(env="toys:pixels", network=Torso, steps=40, overrides=keys)
    assert run.summary["updates"] == 6


def test_a_loss_of_the_wrong_shape_is_named():
    with pytest.raises(dqn.BadInput, match="one loss for each"):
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


class Averaged(nn.Module):
    """Its state is tied together by a list, made lazily, and kept in objects of its own."""

    def __init__(self, features):
        super().__init__()
        self.layer, self.slow = nn.Linear(features, 1), nn.Linear(features, 1).requires_grad_(False)
        self.pairs = list(zip(self.slow.parameters(), self.layer.parameters(), strict=True))
        self.tallies, self.seen = [Tally()], collections.defaultdict(collections.Counter)

    def forward(self, update):
        for slow, quick in self.pairs:
            slow.lerp_(quick.detach(), 0.5)
        if not hasattr(self, "first"):
            self.first = update.batch.reward.mean()
        self.tallies += [Tally()] * (len(self.tallies) < 3)
        self.seen[0][self.tallies[-1].add() % 2] += 1
        gap = self.layer(update.features) - self.slow(update.features) - self.first
        return gap[:, 0] ** 2 * self.seen[0][1]


class Tally:
    def __init__(self):
        self.count = 0

    def add(self):
        self.count += 1
        return self.count


class Centred:
    capturable = True

    def __init__(self):
        self.mean = torch.zeros(())

    def __call__(self, batch, q_online, q_target):
        self.mean.lerp_(batch.reward.mean(), 0.1)
        return batch.reward - self.mean + batch.discount * q_target(batch.next_observation).max()


@pytest.mark.parametrize("part", [{"auxiliary": Averaged}, {"target": Centred}])
def test_a_parts_state_survives_the_rehearsal_the_recording_and_a_resume(build, caplog, part):
    keys = {"env": "CartPole-v1", "overrides": TINY.split()} | part
    whole, half = (dqn.train(steps=steps, **keys) for steps in (80, 40))
    assert dqn.resume(half, steps=80, **part).summary["exact"] and not caplog.text
    assert fingerprint(half.directory) == fingerprint(whole.directory)
    if "auxiliary" in part:
        own = build(f"env=CartPole-v1 {TINY}", **part).agent.learner.auxiliary.loss
        assert own.pairs[0][0] is own.slow.weight and not hasattr(own, "first") and not own.seen


def test_state_that_cannot_be_saved_makes_a_resume_inexact(capsys):
    class Cycling:
        def __init__(self):
            self.turns = itertools.cycle([0, 1, 1])

        def __call__(self, choice):
            return [next(self.turns)] * 2

    run = dqn.train(env="CartPole-v1", overrides=TINY.split(), steps=4, exploration=Cycling)
    assert not dqn.resume(run, steps=8, exploration=Cycling).summary["exact"]
    assert "the attribute turns of agent.exploration" in capsys.readouterr().err


def test_a_part_that_is_replaced_in_ones_own_loop_is_used(build):
    training, calls = until_updates(build(f"env=CartPole-v1 {TINY}"), 3), []
    learner = training.agent.learner
    loss, learner.loss = learner.loss, lambda *both: calls.append(1) or loss(*both)
    until_updates(training, 5)
    assert len(calls) == 2
    assert training.agent.actor.q_values(training.envs.observation[:1]).shape == (1, 2)
