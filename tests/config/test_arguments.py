"""`overrides` as a dict."""

from pathlib import Path

import numpy as np
import pytest

import dqn
from dqn.config.arguments import configure


def config_of(overrides, agent="dqn"):
    return configure(agent, overrides, {"env": "CartPole-v1"})[0]


def test_dotted_keys_nested_dicts_and_words_agree():
    words = config_of(["agent=double", "agent.lr=1e-5", "agent.hidden=[8,4]", "steps=1e3"], None)
    assert (words.agent.name, words.agent.lr, words.steps) == ("double", 1e-5, 1000)
    dotted = {"agent": "double", "agent.lr": 1e-5, "agent.hidden": (8, 4), "steps": 1e3}
    assert config_of(dotted, None) == words
    nested = {
        "agent": {"lr": np.float64(1e-5), "hidden": np.array([8, 4])},
        "steps": np.int64(1000),
    }
    assert config_of(nested, "double") == words


def test_values_keep_their_types():
    texts = [
        "1",
        "1e3",
        "true",
        "Null",
        "inf",
        "",
        " a ",
        "a,b",
        "[x",
        "it's",
        'a"b',
        "C:\\x\\",
        "é=€",
    ]
    values = [*texts, 1, -2.5e-9, float("inf"), True, None, [], ["a,b", [1, None], {"k": "1"}]]
    given = {f"k{index}": value for index, value in enumerate(values)}
    assert repr(config_of({"env_kwargs": given}).env_kwargs) == repr(given)
    assert config_of({"run_dir": Path("my runs, (1)")}).run_dir == "my runs, (1)"


@pytest.mark.parametrize(
    ("overrides", "said"),
    [
        ({"agent.lrr": 1}, r"Did you mean agent\.lr"),
        ({"agent.lr": -1}, r"agent\.lr=-1"),
        ({"agent.loss": len}, "as the argument loss="),
        ({"seed": {1, 2}}, "gives seed a set"),
        ({1: 2}, "has the key 1"),
        ([("seed", 1)], "should be text"),
    ],
)
def test_bad_overrides_are_refused(overrides, said):
    with pytest.raises(dqn.BadInput, match=said):
        config_of(overrides)
