"""Choosing the next trial. This is all that uses Optuna.

Optuna's study is built anew for each choice, from `study.json`. So there is one record to survive
a kill, and a continued search chooses what an uninterrupted one would.
"""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from dqn.errors import optional_install
from dqn.tuning.request import Request
from dqn.tuning.space import Choice, Params, Range, Space
from dqn.tuning.study import Trial

with optional_install("dqn tune", "optuna"):
    import optuna
    from optuna import distributions
    from optuna.trial import FrozenTrial, TrialState

RANDOM_TRIALS = 8  # before the sampler trusts what it has seen
ATTEMPTS = 300


def suggest(request: Request, trials: Sequence[Trial]) -> Params | None:
    """Values that are valid together and have not been tried. None if no more can be found."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    space, tried = request.space, [trial.params for trial in trials]
    seed = int(np.random.SeedSequence([request.config.seed, len(trials)]).generate_state(1)[0])
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        # The "liar" keeps trials that run at the same time apart.
        sampler = optuna.samplers.TPESampler(
            n_startup_trials=RANDOM_TRIALS, multivariate=True, constant_liar=True, seed=seed
        )
    study = optuna.create_study(direction="maximize", sampler=sampler)
    study.add_trials([_for_optuna(trial, space) for trial in trials])
    for attempt in range(ATTEMPTS):
        drawn = study.ask(_distributions(space)).params
        params = {key: _value(values, drawn[key]) for key, values in space.items()}
        if not trials and not attempt:
            params |= request.first
        if params not in tried and request.allows(params):
            return params
        if not attempt:  # the same evidence would lead to the same place again
            study.sampler = optuna.samplers.RandomSampler(seed ^ 1)
    return None


def _distributions(space: Space) -> dict[str, distributions.BaseDistribution]:
    return {key: _distribution(values) for key, values in space.items()}


def _distribution(values: Range | Choice) -> distributions.BaseDistribution:
    if isinstance(values, Choice):  # by position, since Optuna takes no list as a choice
        return distributions.CategoricalDistribution(range(len(values.values)))
    if values.is_whole:
        return distributions.IntDistribution(int(values.low), int(values.high), log=values.log)
    return distributions.FloatDistribution(values.low, values.high, log=values.log)


def _value(values: Range | Choice, drawn: Any) -> Any:
    if isinstance(values, Choice):
        return values.values[drawn]
    return drawn if values.is_whole else values.rounded(drawn)


def _for_optuna(trial: Trial, space: Space) -> FrozenTrial:
    params = {
        key: values.values.index(trial.params[key])
        if isinstance(values, Choice)
        else trial.params[key]
        for key, values in space.items()
    }
    # Optuna ignores a failed trial. As one that was pruned at once, it warns the sampler off.
    state = TrialState.RUNNING if trial.state == "unfinished" else TrialState.PRUNED
    is_complete = trial.is_finished and trial.state == "complete"
    return optuna.trial.create_trial(
        state=TrialState.COMPLETE if is_complete else state,
        value=trial.score if is_complete else None,
        params=params,
        distributions=_distributions(space),
        intermediate_values=trial.curve,
    )
