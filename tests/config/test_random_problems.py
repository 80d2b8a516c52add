"""An environment whose constructor draws its problem at random poses one problem for a run."""

import random
from pathlib import Path

import gymnasium
import numpy as np
from runs import fingerprint

import dqn
from dqn.config.user_code import UserCode
from dqn.training.environments import env_maker, make_envs

LAKE = "env=FrozenLake-v1 env_kwargs.map_name=null"
BRIEF = "agent=q_learning eval.episodes=2 log.clip_frames=0"


def test_all_copies_have_the_runs_map(configure):
    def maps(seed, stream):
        config = configure(f"{LAKE} seed={seed}")
        envs = make_envs(config, UserCode(), 3, np.random.SeedSequence(stream), 1)
        return {env.unwrapped.desc.tobytes() for env in envs.envs}

    assert len(maps(0, 1) | maps(0, 2)) == 1
    assert maps(0, 1) != maps(1, 1)


def test_a_resume_is_on_the_same_map(cli):
    cli(f"train {LAKE} {BRIEF} steps=600 run_dir=whole")
    cli(f"train {LAKE} {BRIEF} steps=300 run_dir=half")
    assert dqn.resume("half", steps=600).summary["exact"]
    assert fingerprint(Path("half")) == fingerprint(Path("whole"))


def test_an_evaluation_with_another_seed_is_on_the_same_map():
    maps = set()

    def lake():
        env = gymnasium.make("FrozenLake-v1", map_name=None)
        maps.add(env.unwrapped.desc.tobytes())
        return env

    run = dqn.train(env=lake, steps=100, overrides=BRIEF.split())
    dqn.evaluate(run.directory, seed=5, env=lake)
    assert len(maps) == 1


class Noisy(gymnasium.Env):
    def __init__(self):
        self.noise = np.random.default_rng()
        self.problem = (random.random(), np.random.rand(), self.noise.random())  # noqa: NPY002


def test_copies_share_the_problem_but_not_the_noise_after_it(configure):
    make = env_maker(configure("env=tests:Noisy"), UserCode(objects={"env": Noisy}))
    first, second = make(), make()
    assert first.problem == second.problem
    assert first.noise.random() != second.noise.random()
    assert np.random.default_rng.__module__.startswith("numpy")


def test_a_resume_on_another_model_is_not_exact(caplog):
    maps = iter([["SF", "FG"], ["SH", "FG"]])

    def lake():
        return gymnasium.make("FrozenLake-v1", desc=next(maps))

    run = dqn.train("q_learning", lake, steps=100, overrides=["eval.episodes=0"])
    assert not dqn.resume(run.directory, steps=200, env=lake).summary["exact"]
    assert "other transitions or rewards" in caplog.text
