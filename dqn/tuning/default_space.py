"""The space that is searched unless the user gives one. It follows the settings, not their name."""

from dataclasses import asdict

from dqn.config.compose import compose
from dqn.config.validation import flatten, protocol, validate
from dqn.errors import BadInput
from dqn.settings import Agent, Config
from dqn.tuning.space import Choice, Params, Range, Space, with_params

EITHER = Choice([False, True])
RECIPE = ["agent=fast", "env=CartPole-v1"]  # its values are the same for any task outside Atari


def default_space(config: Config) -> Space:
    if config.is_tabular:
        space = _tabular(config)
    else:
        space = (_atari if protocol(config) else _small_task)(config.agent)
        space |= _deep_switches(config)
    space = {f"agent.{key}": values for key, values in space.items()}
    if not (config.is_tabular or protocol(config) or config.env_workers or config.num_envs == 1):
        space["num_envs"] = Choice(sorted({4, config.num_envs}))
    return {key: values for key, values in space.items() if _applies(config, key, values)}


def first_guess(config: Config) -> Params:
    """The default recipe suits many small tasks, so even a short search tries it."""
    if config.is_tabular or protocol(config) or config.agent.rollout_steps:
        return {}
    recipe = flatten(asdict(validate(compose(RECIPE))))
    return recipe | {"agent.epsilon.steps": config.steps * 15 // 100}


def _applies(config: Config, key: str, values: Range | Choice) -> bool:
    """Validation knows what goes together, such as no `double` with SARSA's target."""
    try:
        for value in values.extremes:
            with_params(config, {key: value})
    except BadInput:
        return False
    return len(set(values.extremes)) > 1


def _small_task(agent: Agent) -> Space:
    # No range has a large batch, width or number of updates: trials are to stay cheap.
    return {
        "lr": Range(min(3e-4, agent.lr), 2e-3, log=True),
        "gamma": Choice([0.98, 0.99, 0.995]),
        "n_step": Range(1, max(6, agent.n_step)),
        "train_every": Choice(sorted({4, 8, agent.train_every or 8})),
        "batch_size": Choice([64, 128]),
        **_target_network(agent, Range(100, 1_000, log=True)),
        **({} if agent.munchausen else {"double": EITHER}),
        "dueling": EITHER,
        **({} if agent.layer_norm == "all" else {"layer_norm": EITHER}),
        "cut_returns": EITHER,
        # Never 0: the latest weights score so erratically that luck would choose the winner.
        "weight_averaging": Choice([0.02, 0.04]),
    }


def _atari(agent: Agent) -> Space:
    # The presets are tuned for Atari already, each to its own budget, so stay near them.
    sync = agent.target_sync
    return {
        "lr": _around(agent.lr),
        "gamma": Choice(sorted({0.97, 0.99, 0.997, agent.gamma})),
        "n_step": Range(max(agent.n_step // 3, 1), max(agent.n_step * 3 // 2, 5)),
        **_target_network(agent, Range(max(sync // 4, 1), sync * 2, log=True)),
    }


def _target_network(agent: Agent, sync: Range) -> Space:
    if agent.tau is not None:
        return {"tau": _around(agent.tau, most=1.0)}
    return {"target_sync": sync} if agent.target_sync else {}


def _deep_switches(config: Config) -> Space:
    """The settings of the head and of each switch that is on."""
    agent: Agent = config.agent
    space: Space = {}
    if agent.exploration == "boltzmann":
        temperature = float(agent.exploration_kwargs.get("temperature", 1.0))
        space["exploration_kwargs.temperature"] = _around(temperature, factor=10)
    elif agent.epsilon.start > agent.epsilon.end:
        if protocol(config):
            steps = agent.epsilon.steps
            space["epsilon.steps"] = Range(max(steps // 3, 1), max(steps * 3, 1), log=True)
        else:
            space["epsilon.steps"] = _share_of(config.steps, 0.05, 0.4)
            if agent.exploration == "epsilon_greedy":
                space["exploration"] = Choice(["epsilon_greedy", "ez_greedy"])
            if not agent.noisy:
                space["epsilon.end"] = Range(0.01, 0.1, log=True)
    if size := {"c51": "atoms", "qr": "quantiles", "iqn": "iqn_samples"}.get(agent.head):
        count = getattr(agent, size)
        space[size] = Choice(sorted({(count + 1) // 2, count}))
    if agent.rollout_steps:
        space |= {"lam": Range(0.3, 0.95), "epochs": Choice(sorted({2, 4, agent.epochs}))}
    if agent.noisy:
        space["noisy_sigma"] = Range(0.1, 0.7)
    if agent.replay.prioritized:
        space["replay.alpha"] = Range(0.2, 0.7)
    if agent.munchausen:
        space["munchausen_tau"] = _around(agent.munchausen_tau)
    return space


def _tabular(config: Config) -> Space:
    agent = config.agent
    space: Space = (
        {"lr_power": Range(0.3, 0.9)} if agent.lr is None else {"lr": Range(0.01, 1.0, log=True)}
    )
    space |= {"gamma": Choice(sorted({0.9, 0.95, 0.99, agent.gamma})), "n_step": Range(1, 4)}
    if agent.exploration == "epsilon_greedy":
        space["epsilon.end"] = Range(0.01, 0.3, log=True)
        space["epsilon.steps"] = _share_of(config.steps, 0.02, 0.8)
    if agent.exploration == "boltzmann":
        space["temperature.end"] = _around(agent.temperature.end, factor=10)
        space["temperature.steps"] = _share_of(config.steps, 0.02, 0.8)
    if agent.algorithm.endswith("_lambda"):
        space["lam"] = Range(0.0, 0.95)
    if agent.algorithm == "dyna_q":
        space["planning_steps"] = Range(1, 30, log=True)
    return space


def _around(value: float, factor: float = 3, most: float = float("inf")) -> Range:
    low, high = (float(f"{end:.2g}") for end in (value / factor, min(value * factor, most)))
    return Range(low, high, log=True)


def _share_of(steps: int, low: float, high: float) -> Range:
    return Range(max(round(low * steps), 1), max(round(high * steps), 1), log=True)
