"""From the command's words to what is to be searched. Nothing is written here."""

import random
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from dqn.config import hydra_adapter, own_file
from dqn.config.compose import CONFIGS, plain_errors, to_data
from dqn.config.overrides import QUIET_HYDRA, add_presets, for_hydra, key_of
from dqn.config.parts import check_parts
from dqn.config.user_code import UserCode, modules_of
from dqn.config.validation import validate_new
from dqn.errors import BadInput
from dqn.settings import Config
from dqn.tuning.default_space import default_space, first_guess
from dqn.tuning.space import Params, Space, read_space, with_params

EVALUATIONS = 5  # in a trial, unless it has more already: pruning needs some


@dataclass(frozen=True)
class Request:
    config: Config  # the defaults, against which the winner is checked
    space: Space
    first: Params  # values for the first trial
    fixed: list[str]  # the keys that left the space because the command sets them
    typed: frozenset[str]
    code: UserCode  # from the command and its files, and never from the study's
    n_jobs: int

    def run_config(self, params: Params, seed: int | None = None) -> Config:
        """Of a trial or a check. What is changed beside `params` alters nothing that is learnt."""
        config = self.config
        changes: Params = {} if seed is None else {"seed": seed}
        often = max(config.steps // EVALUATIONS, 1)
        if "eval.every" not in self.typed and not 0 < config.eval.every <= often:
            changes["eval.every"] = often
        if "log.clip_frames" not in self.typed:
            changes["log.clip_frames"] = 0
        return with_params(config, params | changes)

    def allows(self, params: Params) -> bool:
        try:
            check_parts(with_params(self.config, params), self.code)
        except BadInput:
            return False
        return True


def read_request(words: Sequence[str], space_file: Path | None) -> Request:
    master = _compose(words)
    keys = [str(key) for key in master if key != "hydra"]
    config = validate_new(to_data(OmegaConf.masked_copy(master, keys)))
    if not config.eval.episodes:
        raise BadInput("eval.episodes=0: a search needs an evaluation, to score its trials.")
    if config.is_tabular and config.agent.predicts:
        raise BadInput(
            f"agent={config.agent.algorithm} follows a given policy, so no setting changes its "
            "score. Choose a control method, such as q_learning."
        )
    check_parts(config, UserCode.named_in(config))
    whole = read_space(space_file, config) if space_file else default_space(config)
    typed = frozenset(key_of(word).lstrip("~") for word in words) - {"agent"}
    fixed = [key for key in whole if any(f"{key}.".startswith(f"{own}.") for own in typed)]
    space = {key: values for key, values in whole.items() if key not in fixed}
    if not space:
        why = f"the command sets {', '.join(fixed)}" if fixed else "the space is empty"
        raise BadInput(f"There is nothing to search: {why}.")
    modules = modules_of(config)
    for key, values in space.items() if space_file else ():
        for value in values.extremes:
            modules += modules_of(_some_config(config, space, {key: value}))
    guess = {} if space_file else first_guess(config)
    first = {key: value for key, value in guess.items() if value in space.get(key, ())}
    code = UserCode(list(dict.fromkeys(modules)))
    n_jobs = master.hydra.launcher.get("n_jobs", 1)
    return Request(config, space, first, fixed, typed, code, n_jobs)


def _compose(words: Sequence[str]) -> DictConfig:
    directories, name = [str(CONFIGS)], "config"
    with plain_errors():
        if words and own_file.is_file(words[0]):
            directory, words = own_file.store(Path(words[0]), words[1:])
            name = own_file.NAME
            directories = list(dict.fromkeys([str(directory.resolve()), str(CONFIGS)]))
        if not {"launcher", "hydra/launcher"} & set(map(key_of, words)):
            words = ["hydra/launcher=joblib", *words]
        words = add_presets(for_hydra(words))
        for override in OverridesParser.create().parse_overrides(words):
            if override.is_sweep_override():
                raise BadInput(
                    f"{override.input_line}: dqn tune takes one value for each key. To search "
                    "several, list them in a file and add --space FILE."
                )
        words = [*QUIET_HYDRA, "hydra.job.name=dqn", *words]
        master = hydra_adapter.load(directories, name, words, RunMode.MULTIRUN)
        if OmegaConf.select(master, "hydra.sweeper.params"):
            raise BadInput("dqn tune takes one env and no sweep: leave out games and its params.")
    if not master.hydra.launcher._target_.endswith((".BasicLauncher", ".JoblibLauncher")):
        raise BadInput(
            "dqn tune runs its trials on one machine: use launcher=parallel or launcher=local. "
            "On a cluster, start it inside a job."
        )
    return master


def _some_config(config: Config, space: Space, params: Params) -> Config:
    """One that has `params`. A value may be valid only beside some other value of the space."""

    def checked(values: Params) -> Config:
        made = with_params(config, values)
        check_parts(made, UserCode.named_in(made))
        return made

    try:
        return checked(params)
    except BadInput as error:
        rng = random.Random(0)
        for _ in range(50):
            others = rng.sample(list(space), rng.randint(1, len(space)))
            with suppress(BadInput):
                return checked({key: rng.choice(space[key].extremes) for key in others} | params)
        raise BadInput(f"The space has a value that no trial can use. {error}") from None


def best_config(request: Request, params: Params) -> Config:
    """Without the search's name, so that runs made from it do not land among the trials."""
    return replace(with_params(request.config, params), name=None)
