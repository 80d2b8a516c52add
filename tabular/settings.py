"""What a learner can be told. Only the standard library is imported, so checking is instant."""

import math
from dataclasses import dataclass, field
from typing import Literal, get_args

Algorithm = Literal[
    "mc_prediction",
    "td",
    "td_lambda",
    "mc_control",
    "sarsa",
    "expected_sarsa",
    "q_learning",
    "sarsa_lambda",
    "q_lambda",
    "double_q",
    "dyna_q",
]
Exploration = Literal["epsilon_greedy", "greedy", "random", "boltzmann"]
Trace = Literal["replacing", "accumulating"]
Visits = Literal["first", "every"]

ALGORITHMS: tuple[Algorithm, ...] = get_args(Algorithm)
PREDICTION = ("mc_prediction", "td", "td_lambda")
N_STEP: tuple[Algorithm, ...] = ("td", "sarsa", "expected_sarsa", "q_learning")

# The most steps that wait for their return. A longer Monte Carlo episode is learnt in pieces.
MAX_WINDOW = 10_000


def _require(ok: bool, key: str, value: object, allowed: str) -> None:
    if not ok:
        raise ValueError(f"{key} is {value!r}, but must be {allowed}.")


def _require_choice(key: str, value: str, choices: object) -> None:
    _require(value in get_args(choices), key, value, f"one of {', '.join(get_args(choices))}")


def _require_count(key: str, value: int, low: int, high: int = 2**62) -> None:
    allowed = f"a whole number from {low}" + (f" to {high:,}" if high < 2**62 else " up")
    _require(low <= value <= high and value == int(value), key, value, allowed)


def check_gamma(gamma: float) -> None:
    _require(0 <= gamma <= 1, "gamma", gamma, "from 0 to 1")


@dataclass(frozen=True)
class Epsilon:
    """The chance of a random action: a straight line from `start` to `end`, then constant."""

    start: float = 1.0
    """ε at the first step."""
    end: float = 0.1
    """ε once the decay is over."""
    steps: int = 100_000
    """Length of the decay in steps; 0 keeps ε at `end` throughout."""

    def __post_init__(self) -> None:
        _require(0 <= self.start <= 1, "epsilon.start", self.start, "from 0 to 1")
        _require(0 <= self.end <= 1, "epsilon.end", self.end, "from 0 to 1")
        _require_count("epsilon.steps", self.steps, 0)


@dataclass(frozen=True)
class Temperature:
    """Boltzmann's temperature: a straight line from `start` to `end`, then constant."""

    start: float = 1.0
    """Temperature at the first step, in units of reward."""
    end: float = 0.05
    """Temperature once the decay is over."""
    steps: int = 100_000
    """Length of the decay in steps; 0 keeps the temperature at `end` throughout."""

    def __post_init__(self) -> None:
        _require(0 < self.start < math.inf, "temperature.start", self.start, "above 0")
        _require(0 < self.end < math.inf, "temperature.end", self.end, "above 0")
        _require_count("temperature.steps", self.steps, 0)


@dataclass(frozen=True)
class Settings:
    """A tabular algorithm and its parameters."""

    algorithm: Algorithm = "q_learning"
    """The update rule; `mc_prediction`, `td` and `td_lambda` predict, and the others control."""
    gamma: float = 0.99
    """Discount factor; 1 suits problems whose episodes end."""
    lr: float | None = None
    """A constant step size α; when unset, α is 1/n^`lr_power` on a table entry's n-th update."""
    lr_power: float | None = None
    """The p of the step size 1/n^p; when unset, 1 for `mc_prediction` and otherwise 0.7."""
    initial_value: float | tuple[float, ...] = 0.0
    """The value that the table starts from: one number, or one for each state."""
    exploration: Exploration = "epsilon_greedy"
    """How a control method chooses its actions; ties are always broken at random."""
    epsilon: Epsilon = field(default_factory=Epsilon)
    """Schedule of `epsilon_greedy` exploration."""
    temperature: Temperature = field(default_factory=Temperature)
    """Schedule of `boltzmann` exploration."""
    exploring_starts: bool = False
    """Begin each episode in a random state (given a model) and, for control, a random action."""
    policy: str | tuple[int, ...] | tuple[tuple[float, ...], ...] = "uniform"
    """To predict: `uniform`, `optimal`, a run's path, or per state an action or probabilities."""
    n_step: int = 1
    """Rewards before the bootstrap, for `td`, `sarsa`, `expected_sarsa` and `q_learning`."""
    visits: Visits = "first"
    """Which of an episode's visits Monte Carlo learns from."""
    lam: float = 0.5
    """λ, the decay of eligibility traces in `td_lambda`, `sarsa_lambda` and `q_lambda`."""
    trace: Trace = "replacing"
    """Whether a visit sets its trace to 1 or adds 1 to it."""
    planning_steps: int = 10
    """Simulated updates that `dyna_q` makes after each real step."""
    model_memory: int = 16
    """Latest outcomes that `dyna_q` keeps for each state and action; 1 is the textbook's model."""

    def __post_init__(self) -> None:
        _require_choice("algorithm", self.algorithm, Algorithm)
        _require_choice("exploration", self.exploration, Exploration)
        _require_choice("visits", self.visits, Visits)
        _require_choice("trace", self.trace, Trace)
        check_gamma(self.gamma)
        _require(0 <= self.lam <= 1, "lam", self.lam, "from 0 to 1")
        _require_count("n_step", self.n_step, 1, MAX_WINDOW)
        _require_count("planning_steps", self.planning_steps, 0)
        _require_count("model_memory", self.model_memory, 1)
        if self.lr is not None:
            _require(0 < self.lr <= 1, "lr", self.lr, "above 0 and at most 1")
            _require(self.lr_power is None, "lr_power", self.lr_power, "unset when lr is given")
        if self.lr_power is not None:
            _require(0 < self.lr_power <= 1, "lr_power", self.lr_power, "above 0 and at most 1")
        if self.algorithm not in N_STEP:
            allowed = f"1 for {self.algorithm} (only {', '.join(N_STEP)} have n-step forms)"
            _require(self.n_step == 1, "n_step", self.n_step, allowed)
        if not self.predicts:
            unset = isinstance(self.policy, str) and self.policy == "uniform"
            allowed = f"left alone for {self.algorithm} (only {', '.join(PREDICTION)} follow one)"
            _require(unset, "policy", self.policy, allowed)

    @property
    def predicts(self) -> bool:
        """Whether the algorithm evaluates a given policy instead of looking for the best."""
        return self.algorithm in PREDICTION

    @property
    def step_size(self) -> tuple[float, float]:
        """The c and p of α = c / n^p."""
        if self.lr is not None:
            return float(self.lr), 0.0
        return 1.0, float(self.lr_power or (1.0 if self.algorithm == "mc_prediction" else 0.7))
