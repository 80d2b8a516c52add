import subprocess
import sys
from pathlib import Path

import pytest

import tabular
from tabular import Epsilon, Settings, Temperature


@pytest.mark.parametrize(
    ("make", "arguments", "message"),
    [
        (Settings, {"algorithm": "ppo"}, "algorithm is 'ppo', but must be one of mc_prediction"),
        (Settings, {"gamma": 1.5}, "gamma is 1.5, but must be from 0 to 1"),
        (Settings, {"gamma": float("nan")}, "gamma is nan"),
        (Settings, {"lr": 0}, "lr is 0, but must be above 0"),
        (Settings, {"lr": 0.1, "lr_power": 1}, "lr_power is 1, but must be unset"),
        (Settings, {"n_step": 0}, "n_step is 0"),
        (Settings, {"n_step": 1.5}, "n_step is 1.5"),
        (Settings, {"algorithm": "dyna_q", "n_step": 2}, "must be 1 for dyna_q"),
        (Settings, {"algorithm": "sarsa", "policy": "optimal"}, "policy is 'optimal'"),
        (Epsilon, {"end": -0.1}, "epsilon.end is -0.1"),
        (Temperature, {"end": 0}, "temperature.end is 0"),
    ],
)
def test_a_bad_value_is_named(make, arguments, message):
    with pytest.raises(ValueError, match=message):
        make(**arguments)


def test_every_export_resolves():
    assert all(getattr(tabular, name) is not None for name in tabular.__all__)


def test_each_layer_imports_only_what_it_needs():
    script = """
import sys
def absent(*names):
    assert not set(names) & set(sys.modules), set(names) & set(sys.modules)
import tabular.settings
absent("numpy", "scipy", "numba", "gymnasium")
tabular.register_envs()
absent("scipy", "numba")
import gymnasium
tabular.Truth(tabular.model_of(gymnasium.make("textbook/Cliff-v0")), 1.0)
absent("numba")
from tabular import *
absent("dqn", "torch", "hydra", "omegaconf", "rich", "tensorboard", "matplotlib")
"""
    root = Path(tabular.__file__).parents[1]
    result = subprocess.run(
        [sys.executable, "-c", script], cwd=root, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
