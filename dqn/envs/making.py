"""Making one Gymnasium environment. A worker imports this, so it needs no configuration."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec, load_env_creator
from gymnasium.utils import seeding

from dqn.envs.games import find_game, roms
from dqn.errors import BadInput, did_you_mean
from dqn.randomness import aside

PROBLEM_STREAM = 4  # of a run's random streams, the one for an environment's constructor

# While an environment is being made: its seeds, and the generators that have been given one.
_construction: ContextVar[tuple[np.random.SeedSequence, list[np.random.Generator]] | None] = (
    ContextVar("construction", default=None)
)
_numpy_generator, _gymnasium_generator = np.random.default_rng, seeding.np_random


@dataclass(frozen=True, repr=False)
class Maker:
    """Each copy poses the same problem, even if the constructor draws that at random."""

    name: str  # as the user gave it
    source: Callable[..., Any] | EnvSpec | str
    arguments: dict[str, Any]
    seed: int
    hide_secrets: Callable[[str], str] | None = None  # if the arguments hold any

    def __call__(self, **more: Any) -> gymnasium.Env:
        source, arguments = self.source, self.arguments | more
        try:
            if isinstance(source, EnvSpec) and isinstance(source.entry_point, str):
                load_env_creator(source.entry_point)  # what an import draws, only one copy would
            with _seeded_construction(self.seed):
                env = (
                    source(**arguments) if callable(source) else gymnasium.make(source, **arguments)
                )
        except gymnasium.error.UnregisteredEnv:
            known = [name for name in gymnasium.registry if not find_game(name)] + list(roms())
            hint = did_you_mean(self.name.rpartition(":")[2], known) or (
                " Name your own as module:Id-v0, or give its module to --import."
            )
            raise BadInput(f"env={self.name} is no Atari game or Gymnasium id.{hint}") from None
        except Exception as error:
            message = f"env={self.name} cannot be made: {type(error).__name__}: {error}"
            if self.hide_secrets:  # which a traceback would show too
                raise BadInput(self.hide_secrets(message)) from None
            raise BadInput(message) from error
        if not isinstance(env, gymnasium.Env):
            raise BadInput(f"env={self.name} gave a {type(env).__name__}, not a gymnasium.Env.")
        return env


@contextmanager
def _seeded_construction(seed: int) -> Iterator[None]:
    """A block in which the global streams, and generators made without a seed, follow `seed`.

    FrozenLake's random map comes from such a generator, and no argument reaches it.
    """
    seeds = np.random.SeedSequence(seed, spawn_key=[PROBLEM_STREAM])
    generators: list[np.random.Generator] = []
    before, token = (
        (np.random.default_rng, seeding.np_random),
        _construction.set((seeds, generators)),
    )
    np.random.default_rng, seeding.np_random = _default_rng, _np_random
    try:
        with aside(int(seeds.generate_state(1)[0])):
            yield
    finally:
        np.random.default_rng, seeding.np_random = before
        _construction.reset(token)
        for generator in generators:  # one that is kept must not give all copies the same noise
            generator.bit_generator.state = np.random.PCG64().state


def _default_rng(seed: Any = None) -> np.random.Generator:
    if seed is not None or (construction := _construction.get()) is None:
        return _numpy_generator(seed)
    seeds, generators = construction
    generators.append(_numpy_generator(seeds.spawn(1)[0]))
    return generators[-1]


def _np_random(seed: int | None = None) -> tuple[np.random.Generator, int]:
    generator, used = _gymnasium_generator(seed)
    return (_default_rng() if seed is None and _construction.get() else generator), used
