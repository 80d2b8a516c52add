"""Of `${oc.env:NAME}` under `env_kwargs`, only the reference is ever written or printed."""

import sys
import traceback
from pathlib import Path

import pytest
import yaml

import dqn
from dqn.config import identity, secrets
from dqn.config.compose import compose
from dqn.config.user_code import UserCode
from dqn.config.validation import validate

VALUE = "s3cr3t/'\\value"
REFERENCE = "${oc.env:TOKEN}"
TRAIN = "train agent=q_learning steps=200 eval.episodes=2 log.clip_frames=0 run_dir=run"
MODULE = """
import gymnasium
given = []

def make(fails=False, **arguments):
    given.append(arguments)
    if fails:
        raise RuntimeError(f"refused {arguments}")
    return gymnasium.make("FrozenLake-v1")
"""


@pytest.fixture(autouse=True)
def service(monkeypatch):
    monkeypatch.setenv("TOKEN", VALUE)
    monkeypatch.setattr(secrets, "_resolved", {})
    Path("service.py").write_text(MODULE)
    yield
    sys.modules.pop("service", None)


def test_the_environment_gets_the_value_and_nothing_else_does(cli, monkeypatch):
    monkeypatch.setenv("SIZE", "4")
    Path("mine.yaml").write_text("env_kwargs: {logins: [{key: '${oc.env:TOKEN}'}]}")
    words = [
        f"env_kwargs.token={REFERENCE}",
        "env_kwargs.header=Bearer ${env_kwargs.token} ${seed}",
        "env_kwargs.size=${oc.decode:${oc.env:SIZE}}",
        "env_kwargs.user=${oc.env:NOT_SET,guest}",
    ]
    results = [
        cli(TRAIN.replace("train", "train mine.yaml env=service:make"), *words),
        cli("resume run steps=400 --import service"),
        cli("eval run --import service"),
    ]
    assert [result.code for result in results] == [0, 0, 0]
    expected = {"logins": [{"key": VALUE}], "token": VALUE, "header": f"Bearer {VALUE} 0"}
    given = sys.modules["service"].given
    assert given[0] == given[-1] == expected | {"size": 4, "user": "guest"}
    assert f"token: {REFERENCE}" in Path("run/config.yaml").read_text()
    assert "s3cr3t" not in repr(results)
    assert not [p for p in Path("run").rglob("*") if p.is_file() and b"s3cr3t" in p.read_bytes()]


@pytest.mark.parametrize("flag", ["--cfg job", "--cfg all", "--help"])
def test_resolve_prints_the_reference(cli, flag):
    result = cli(f"train env_kwargs.a={REFERENCE} env_kwargs.b=${{env_kwargs.a}} {flag} --resolve")
    assert f"b: {REFERENCE}" in result.out and "s3cr3t" not in result.out


def test_other_keys_are_resolved_as_ever(monkeypatch):
    monkeypatch.setenv("SEED", "7")
    data = compose(["seed=${oc.env:SEED}", f"env_kwargs.a={REFERENCE}", "name=${env_kwargs.a}"])
    assert (validate(data).seed, data["name"]) == (7, REFERENCE)


@pytest.mark.parametrize(
    ("env", "arguments"),
    [
        ("service:make", {"fails": True, "token": REFERENCE}),
        ("FrozenLake-v1", {"token": REFERENCE}),
        ("Pong", {"full_action_space": REFERENCE}),
    ],
)
def test_errors_hold_the_reference(env, arguments):
    with pytest.raises(dqn.BadInput) as caught:
        dqn.train(None if env == "Pong" else "sarsa", env, env_kwargs=arguments)
    assert REFERENCE in str(caught.value)
    assert "s3cr3t" not in "".join(traceback.format_exception(caught.value))


def test_a_short_value_is_hidden_only_as_a_word(monkeypatch):
    monkeypatch.setenv("N", "1")
    secrets.resolve("${oc.env:N}")
    assert secrets.hide("CartPole-v1 got 1, not 1.5.") == "CartPole-v1 got ${oc.env:N}, not 1.5."


def test_a_strangers_run_reads_no_variable(cli):
    cli(f"{TRAIN} env=FrozenLake-v1")
    config = yaml.safe_load(Path("run/config.yaml").read_text())
    Path("run/config.yaml").write_text(yaml.safe_dump(config | {"env_kwargs": {"desc": REFERENCE}}))
    assert "Put that value back" in cli("resume run steps=400").err
    for line in ("eval run", "play run", "eval run --import service"):
        result = cli(line)
        assert (result.code, "--import oc.env:TOKEN" in result.err) == (2, True), result.err
    assert secrets.hide(VALUE) == VALUE


@pytest.mark.parametrize(
    "naming",
    [
        "--import oc.env:MAP",
        "env_kwargs.map_name=${oc.env:MAP}",
    ],
)
def test_naming_the_variable_allows_it(cli, monkeypatch, naming):
    monkeypatch.setenv("MAP", "8x8")
    assert cli(f"{TRAIN} env=FrozenLake-v1 env_kwargs.map_name=${{oc.env:MAP}}").code == 0
    assert cli(f"resume run steps=400 {naming}").code == 0


def test_the_value_joins_the_environments_identity(configure, monkeypatch):
    config = configure(f"env=FrozenLake-v1 env_kwargs.token={REFERENCE}")
    hashes = []
    for value in ("one", "two", "one"):
        monkeypatch.setenv("TOKEN", value)
        hashes.append(identity.env_hash(config, UserCode.named_in(config)))
    assert hashes[0] == hashes[2] != hashes[1]
    with pytest.raises(dqn.BadInput, match="never cause one to be read"):
        identity.env_hash(config, UserCode())
