"""What users type and write, and the configuration that it gives."""

import dataclasses
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from runs import fingerprint

import dqn
import tabular.settings
from dqn.config import arguments, migrations
from dqn.config.compose import compose
from dqn.config.validation import flatten, for_resume, keys_of, to_yaml, validate
from dqn.runs.run import Run
from dqn.settings import PARTS, Agent, Config
from dqn.training.policy import read_weights

ROOT = Path(__file__).parents[2]
FIRST_RELEASE = ROOT / "tests/data/format1"


@pytest.fixture
def configured(cli, monkeypatch):
    """The configuration that `dqn train` would start."""

    def run(*words):
        started = []
        with monkeypatch.context() as patch:
            patch.setattr("dqn.cli.train._start", started.append)
            result = cli("train", *words)
        assert result.code == 0, result.err
        return validate(started[0])

    return run


@pytest.mark.parametrize(
    ("text", "typed", "same"),
    [
        ("env: Taxi-v4\nsteps: 1e3", "seed=2", "env=Taxi-v4 steps=1e3 seed=2"),
        ("", "", ""),
        ("agent: fast\nsteps: 5", "", "agent=fast steps=5"),
        (
            "agent: rainbow\nagent.lr: 0.5",
            "agent.n_step=7",
            "agent=rainbow agent.lr=0.5 agent.n_step=7",
        ),
        ("agent: rainbow", "agent=iqn", "agent=iqn"),
        ("agent: {lr: 0.5}", "agent=c51", "agent=c51 agent.lr=0.5"),
        ("agent: {name: rainbow, lr: 0.5}", "", "agent=rainbow agent.lr=0.5"),
        ("env: Taxi-v4\nagent: {algorithm: sarsa}", "", "env=Taxi-v4 agent=sarsa"),
        ("defaults: [config, {override agent: c51}, _self_]\nseed: 3", "", "agent=c51 seed=3"),
    ],
)
def test_the_defaults_fill_a_file(configured, text, typed, same):
    Path("mine.yml").write_text(text, encoding="utf-8-sig")
    assert configured("mine.yml", *typed.split()) == validate(compose(same.split()))


@pytest.mark.parametrize(
    ("text", "typed", "said"),
    [
        ("stpes: 1", "", "Did you mean steps?"),
        ("agent: rainbo", "", "Did you mean rainbow?"),
        ("agent: {name: rainbow}", "agent=c51", "cannot choose another"),
        ("eval: 1\neval.every: 2", "", "eval.every cannot be set"),
        ("[1]", "", "should hold a mapping"),
    ],
)
def test_a_bad_file_is_refused(cli, text, typed, said):
    Path("mine.yaml").write_text(text)
    result = cli(f"train mine.yaml {typed}")
    assert (result.code, said in result.err) == (2, True), result.err


def test_an_older_runs_file_repeats_with_the_values_that_it_had(configured, monkeypatch):
    monkeypatch.setitem(migrations.ADDED_KEYS, "agent.weight_decay", 0.25)  # not the default
    run = FIRST_RELEASE / "rainbow_cartpole"
    config = configured(run / "config.yaml", "seed=1")
    assert config == dataclasses.replace(Run(run).config, seed=1)
    assert config.agent.weight_decay == 0.25


@pytest.mark.parametrize(
    ("run", "schema"),
    [("rainbow_cartpole", Agent), ("sarsa_frozenlake", tabular.settings.Settings)],
)
def test_each_new_key_has_its_line_in_the_table_of_migrations(run, schema):
    saved = yaml.safe_load((FIRST_RELEASE / run / "config.yaml").read_text())
    keys = {*keys_of(Config), *keys_of(schema, "agent.")} - {"agent"}
    assert flatten(migrations.with_added_keys(saved)).keys() == keys


@pytest.mark.parametrize("text", ["é", "~/x", "a b/it's (1)", "a=b#c", "C:\\Users\\é\\", "[x"])
def test_a_path_needs_no_quotes(configured, text):
    assert configured(f"run_dir={text}").run_dir == text


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("übung", "übung"),
        ("[é,1,'a,b',[ü]]", ["é", 1, "a,b", ["ü"]]),
        ("db://host?user=é&seed=${seed}", "db://host?user=é&seed=0"),
        ("{size:2}", {"size": 2}),
    ],
)
def test_other_text_needs_none(text, value):
    assert compose([f"env_kwargs.x={text}"])["env_kwargs"] == {"x": value}


def test_parts_take_any_arguments(configure):
    for plus in ("", "+"):
        words = [f"{plus}agent.{part}_kwargs.other=true" for part in PARTS]
        words.append("agent.auxiliary=mine:loss")
        agent = configure(" ".join([*words, f"{plus}agent.loss_kwargs.by.atari=2"])).agent
        assert agent.loss_kwargs == {"other": True, "by": {"atari": 2}}
        assert all(getattr(agent, f"{part}_kwargs")["other"] is True for part in PARTS)


def test_python_gives_arguments_as_they_will_be_read_back():
    keys = {"auxiliary": max, "auxiliary_kwargs": {"alpha": np.float64(0.5), "sizes": (1, 2)}}
    config, code = arguments.configure(None, ["agent.auxiliary_kwargs.on=true"], keys)
    assert config.agent.auxiliary_kwargs == {"on": True, "alpha": 0.5, "sizes": [1, 2]}
    assert code.objects == {"agent.auxiliary": max}
    assert validate(yaml.safe_load(to_yaml(config))) == config


def test_widths_and_fractions(configure):
    agent = configure("agent.hidden=[64,32] agent.train_every=0.5").agent
    assert (agent.hidden, agent.train_every) == ([64, 32], 0.5)
    assert repr(configure("agent.train_every=1e1").agent.train_every) == "10"


def test_a_resume_may_turn_capture_off(configure):
    assert for_resume(configure(), ["capture=false"]).capture is False


def test_a_followed_policy_is_needed_at_the_start_alone(cli, monkeypatch):
    lake = "train env=FrozenLake-v1 eval.episodes=2 log.clip_frames=0"
    cli(f"{lake} agent=q_learning steps=3000 run_dir=base")
    for name, steps in [("whole", 600), ("half", 300)]:
        assert cli(f"{lake} agent=td agent.policy=base steps={steps} run_dir={name}").code == 0
    followed = dqn.load("base").q_values(range(16)).argmax(1)
    assert read_weights(Path("half"))[0]["policy"].argmax(1).tolist() == list(followed)
    shutil.rmtree("base")
    monkeypatch.chdir("half")
    assert cli("resume . steps=600").code == 0
    assert fingerprint(Path()) == fingerprint(Path("../whole"))


def test_a_warm_start_is_saved_as_a_whole_path():
    config, _ = arguments.configure(None, ["agent.warm_start=base"], {})
    assert Path(config.agent.warm_start) == Path("base").resolve()


def test_one_module_uses_hydras_internals():
    private = re.compile(r"hydra\._internal")
    users = [
        path.name for path in ROOT.glob("dqn/**/*.py") if private.search(path.read_text("utf-8"))
    ]
    assert users == ["hydra_adapter.py"]
