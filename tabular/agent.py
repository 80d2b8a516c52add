"""What an update rule works on: the agent's tables and memories, and one step of experience."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tabular.averages import step_size
from tabular.chance import Stream, new_stream
from tabular.jit import compiled
from tabular.mdp import Bools, Floats, Ints
from tabular.settings import MAX_WINDOW, Settings
from tabular.spaces import MAX_ENTRIES, check_table_size

NONE = -1  # in place of a state or an action
FADED = 1e-8  # a trace below this is dropped, so a step costs the same in any size of table


class Step(NamedTuple):
    """One transition."""

    s: int
    a: int
    r: float
    s2: int
    gamma: float  # 0 if the episode terminated, so that r + γ V(s′) is the reward alone
    last: bool  # it terminated or was truncated


def _records(shape: int | tuple[int, ...], **fields: type) -> NDArray[Any]:
    return np.zeros(shape, np.dtype((np.record, list(fields.items())), align=True))


class Agent(NamedTuple):
    """Everything that a learner knows. A part that its algorithm does not use is empty."""

    q: Floats  # [states, actions]; for prediction [states, 1]
    v: Floats  # [states], for prediction: the same memory as q
    twins: Floats  # [2, states, actions]: the two tables of Double Q-learning
    updates: Ints  # [tables, states, actions]: the n of the step size
    seen: Bools  # like q: scratch space for first-visit Monte Carlo
    window: NDArray[Any]  # steps that wait for their return
    traces: NDArray[Any]  # the table entries that are eligible
    model: NDArray[Any]  # [states × actions, memory]: Dyna's latest outcomes
    tried: Ints  # [states × actions]: how many outcomes each pair has had
    pairs: Ints  # the pairs that have had one
    now: Any  # a record of the numbers that change; see `new_agent`
    stream: Stream
    policy: Floats  # [states, actions], for prediction
    choices: Ints  # [states]: how many actions each state has
    options: Ints | None  # [states, actions]: which they are, with masks; else the first so many
    chances: Floats  # [actions]: scratch space for the probabilities of a state's options
    gamma: float
    lr_scale: float
    lr_power: float
    boltzmann: bool
    schedule: tuple[float, float, float]  # start, end and length, for ε or the temperature
    exploring_starts: bool  # whether an episode's first action is random
    first_visit: bool
    lam: float
    replacing: bool
    planning_steps: int


# The fields that learning changes, apart from `now`. A checkpoint holds them all.
MEMORIES = ("q", "twins", "updates", "window", "traces", "model", "tried", "pairs", "stream")


@compiled
def alpha(agent: Agent, s: int, a: int = 0, table: int = 0) -> float:
    """Count one more update of a table entry, and give its step size."""
    agent.updates[table, s, a] += 1
    return step_size(agent.updates[table, s, a], agent.lr_scale, agent.lr_power)


def new_agent(
    settings: Settings, choices: Ints, actions: int, policy: Floats | None, seed: int
) -> Agent:
    """An agent that has seen nothing yet."""
    states, algorithm = len(choices), settings.algorithm
    check_table_size(states, actions)
    initial = np.asarray(settings.initial_value, np.float64)
    if initial.shape not in ((), (states,)) or not np.isfinite(initial).all():
        raise ValueError(f"initial_value must be one finite number, or {states}: one per state.")
    q = np.full((states, 1 if settings.predicts else actions), initial.reshape(-1, 1))

    monte_carlo, double = algorithm.startswith("mc_"), algorithm == "double_q"
    dyna_pairs = q.size if algorithm == "dyna_q" else 0
    if dyna_pairs * settings.model_memory > MAX_ENTRIES:
        raise ValueError(
            f"model_memory is {settings.model_memory}, but must be at most "
            f"{MAX_ENTRIES // dyna_pairs} for a table of this size."
        )
    now = _records(
        1,
        steps=np.int64,  # in all
        episodes=np.int64,  # finished
        state=np.int64,  # NONE between episodes
        action=np.int64,  # the next one, or NONE if it is still to be chosen
        length=np.int64,  # of this episode so far
        score=np.float64,  # its undiscounted return so far
        waiting=np.int64,  # entries of `window` in use
        eligible=np.int64,  # entries of `traces` in use
        known=np.int64,  # entries of `pairs` in use
    )[0]
    now.state = now.action = NONE
    lr_scale, lr_power = settings.step_size

    return Agent(
        q=q,
        v=q.reshape(-1) if settings.predicts else np.empty(0),
        twins=np.stack([q, q]) if double else np.empty((0, 0, 0)),
        updates=np.zeros((2 if double else 1, *q.shape), np.int64),
        seen=np.zeros(q.shape if monte_carlo else (0, 0), np.bool_),
        window=_records(
            MAX_WINDOW if monte_carlo else int(settings.n_step),
            s=np.int64,
            a=np.int64,
            r=np.float64,
        ),
        traces=_records(
            q.size if algorithm.endswith("_lambda") else 0,
            s=np.int64,
            a=np.int64,
            z=np.float64,
            alpha=np.float64,
        ),
        model=_records(
            (dyna_pairs, int(settings.model_memory)), r=np.float64, s2=np.int64, gamma=np.float64
        ),
        tried=np.zeros(dyna_pairs, np.int64),
        pairs=np.zeros(dyna_pairs, np.int64),
        now=now,
        stream=new_stream(seed, purpose=0),
        policy=np.empty((0, 0)) if policy is None else policy,
        choices=choices,
        options=None,
        chances=np.zeros(actions),
        gamma=float(settings.gamma),
        lr_scale=lr_scale,
        lr_power=lr_power,
        boltzmann=settings.exploration == "boltzmann",
        schedule=_schedule(settings),
        exploring_starts=bool(settings.exploring_starts) and not settings.predicts,
        first_visit=monte_carlo and settings.visits == "first",
        lam=float(settings.lam),
        replacing=settings.trace == "replacing",
        planning_steps=int(settings.planning_steps),
    )


def _schedule(settings: Settings) -> tuple[float, float, float]:
    if settings.exploration in ("greedy", "random"):
        epsilon = float(settings.exploration == "random")
        return epsilon, epsilon, 0.0
    line = settings.temperature if settings.exploration == "boltzmann" else settings.epsilon
    return float(line.start), float(line.end), float(line.steps)
