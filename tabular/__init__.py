"""Tabular reinforcement learning: exact solvers and compiled learners.

Names are imported on first use, so that `import tabular.settings` stays instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tabular.chains import NoValueError as NoValueError
    from tabular.envs import MDPEnv as MDPEnv
    from tabular.envs import model_of as model_of
    from tabular.grids import text_map as text_map
    from tabular.learner import Learner as Learner
    from tabular.loops import Episodes as Episodes
    from tabular.masks import MaskError as MaskError
    from tabular.mdp import MDP as MDP
    from tabular.offline import collect as collect
    from tabular.offline import estimate as estimate
    from tabular.offline import stream as stream
    from tabular.policies import greedy as greedy
    from tabular.registry import register_envs as register_envs
    from tabular.samples import Samples as Samples
    from tabular.settings import ALGORITHMS as ALGORITHMS
    from tabular.settings import Epsilon as Epsilon
    from tabular.settings import Settings as Settings
    from tabular.settings import Temperature as Temperature
    from tabular.solvers import Values as Values
    from tabular.solvers import evaluate_policy as evaluate_policy
    from tabular.solvers import linear_programme as linear_programme
    from tabular.solvers import policy_from_v as policy_from_v
    from tabular.solvers import policy_iteration as policy_iteration
    from tabular.solvers import q_from_v as q_from_v
    from tabular.solvers import value_iteration as value_iteration
    from tabular.spaces import StateIndexer as StateIndexer
    from tabular.textbook.problems import random_mdp as random_mdp
    from tabular.trajectories import expected_return as expected_return
    from tabular.truth import PolicyTruth as PolicyTruth
    from tabular.truth import Truth as Truth

_EXPORTS = {
    "chains": ["NoValueError"],
    "envs": ["MDPEnv", "model_of"],
    "grids": ["text_map"],
    "learner": ["Learner"],
    "loops": ["Episodes"],
    "masks": ["MaskError"],
    "mdp": ["MDP"],
    "offline": ["collect", "estimate", "stream"],
    "policies": ["greedy"],
    "textbook.problems": ["random_mdp"],
    "registry": ["register_envs"],
    "samples": ["Samples"],
    "settings": ["ALGORITHMS", "Epsilon", "Settings", "Temperature"],
    "solvers": [
        "Values",
        "evaluate_policy",
        "linear_programme",
        "policy_from_v",
        "policy_iteration",
        "q_from_v",
        "value_iteration",
    ],
    "spaces": ["StateIndexer"],
    "trajectories": ["expected_return"],
    "truth": ["PolicyTruth", "Truth"],
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
