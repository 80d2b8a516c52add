"""Running, saving and resuming a learner, and what it converges to."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from safetensors.numpy import load, save, save_file

import tabular
from tabular import ALGORITHMS, MDP, Epsilon, Learner, Settings, model_of, sources
from tabular.settings import N_STEP, PREDICTION
from tabular.textbook import problems

METHODS = [Settings(name) for name in ALGORITHMS] + [Settings(name, n_step=3) for name in N_STEP]
CONTROL = [settings for settings in METHODS if not settings.predicts]
MAZE = problems.random_mdp(8, 3, 3, ending=0.05)
MAZE.time_limit = 15


def label(settings):
    return f"{settings.algorithm}-{settings.n_step}"


def same(first, second):
    return first.keys() == second.keys() and all(np.array_equal(first[k], second[k]) for k in first)


def through_bytes(state):
    arrays = {key: value for key, value in state.items() if isinstance(value, np.ndarray)}
    rest = {key: value for key, value in state.items() if key not in arrays}
    return load(save(arrays)) | json.loads(json.dumps(rest))


@pytest.mark.parametrize("settings", METHODS, ids=label)
@hypothesis_settings(max_examples=8, derandomize=True, deadline=None)
@given(cuts=st.lists(st.integers(0, 200), max_size=3), hidden=st.booleans())
def test_stopping_and_resuming_anywhere_gives_the_same_bits(recorded, settings, cuts, hidden):
    def new():
        decaying = replace(settings, epsilon=Epsilon(1.0, 0.1, 150))
        return Learner(recorded(MAZE) if hidden else MAZE, decaying, seed=5)

    whole, pieces, logs = new(), new(), []
    expected = whole.run(200)
    for start, stop in pairwise([0, *sorted(cuts), 200]):
        state, pieces = through_bytes(pieces.state_dict()), new()
        assert pieces.load_state_dict(state)
        logs.append(pieces.run(stop - start))
    assert same(whole.state_dict(), pieces.state_dict())
    assert np.array_equal(np.concatenate(logs, axis=1), expected)


def test_the_compiled_loop_and_gymnasium_agree_where_nothing_is_random(recorded):
    env = gymnasium.make("CliffWalking-v1", max_episode_steps=60)
    compiled, stepped = Learner(env, Settings("sarsa")), Learner(recorded(env), Settings("sarsa"))
    assert compiled.mdp is not None and stepped.mdp is None and stepped.truth() == {}
    assert np.array_equal(compiled.run(3000), stepped.run(3000))
    assert np.array_equal(compiled.q, stepped.q)


def test_the_log_lists_the_episodes_that_were_played(recorded):
    env = recorded(MAZE)
    log = Learner(env, Settings()).run(500)
    played = env.episodes[: len(log.steps)]
    assert len(env.episodes) - len(played) <= 1
    assert log.lengths.tolist() == [len(episode) for episode in played]
    assert log.steps.tolist() == log.lengths.cumsum().tolist()
    assert log.returns == pytest.approx([sum(step[2] for step in episode) for episode in played])


def test_epsilon_follows_its_own_schedule():
    learner, seen = Learner(MAZE, Settings(epsilon=Epsilon(1.0, 0.2, 200))), []
    for _ in range(4):
        seen.append(learner.epsilon)
        learner.run(100)
    assert seen == pytest.approx([1, 0.6, 0.2, 0.2]) and learner.steps == 400


def test_an_environment_that_cannot_be_replayed_starts_a_new_episode(recorded):
    def walk(reward):
        return Learner(recorded(tabular.text_map("S...", step_reward=reward)), Settings("q_lambda"))

    before, after = walk(-1), walk(-2)
    before.run(10)
    assert not after.load_state_dict(before.state_dict())
    assert np.array_equal(after.q, before.q) and after.state_dict()["now.eligible"] == 0
    after.run(3)
    assert (after.steps, after.state_dict()["now.length"]) == (13, 3)


def test_the_record_of_an_endless_episode_is_bounded(recorded, monkeypatch):
    monkeypatch.setattr(sources, "MAX_REPLAY", 20)
    before, after = (Learner(recorded(problems.gridworld()), Settings()) for _ in range(2))
    before.run(50)
    assert len(before.state_dict()["env.actions"]) == 20
    assert not after.load_state_dict(before.state_dict())


def test_a_state_that_does_not_fit_is_refused():
    state = Learner(MAZE, Settings()).state_dict()
    for learner, given_state, key in [
        (Learner(MAZE, Settings("sarsa")), state, "algorithm"),
        (Learner(problems.cliff(), Settings()), state, "q"),
        (Learner(MAZE, Settings()), state | {"now.state": 8}, "now.state"),
    ]:
        with pytest.raises(ValueError, match=f"The saved {key} does not fit"):
            learner.load_state_dict(given_state)


def test_values_that_are_not_finite_stop_the_run():
    huge = MDP.from_outcomes((1, 1), [(0, 0, 1, 0, 1e308, False)])
    with pytest.raises(FloatingPointError, match="at step 10"):
        Learner(huge, Settings(gamma=1.0)).run(10)
    broken = gymnasium.wrappers.TransformReward(gymnasium.make("Taxi-v4"), lambda _: np.nan)
    with pytest.raises(FloatingPointError, match="reward at step 1 is nan"):
        Learner(broken, Settings()).run(10)


def test_spaces_that_make_no_table_are_refused():
    with pytest.raises(ValueError, match="need a deep agent"):
        Learner(gymnasium.make("CartPole-v1"), Settings())
    with pytest.raises(ValueError, match="needs Discrete actions"):
        Learner(gymnasium.make("Pendulum-v1"), Settings())


def test_blackjack_learns_to_stick_on_20():
    env = gymnasium.make("Blackjack-v1")
    learner = Learner(env, Settings("mc_control", gamma=1.0, exploring_starts=True))
    learner.run(8000)
    index = tabular.StateIndexer(env.observation_space)
    stick, hit = learner.q[index.batch((20, dealer, 0) for dealer in range(1, 11))].mean(axis=0)
    assert stick > 0.3 and hit < -0.6
    assert learner.q[index((21, 10, 0)), 1] == -1  # hitting a hard 21 always busts


class Seek(gymnasium.Env):
    """Walk along a line to a goal. The observation is a Dict of integer Boxes."""

    action_space = gymnasium.spaces.Discrete(2)
    observation_space = gymnasium.spaces.Dict(
        {name: gymnasium.spaces.Box(-2, 2, (1,), int) for name in ("agent", "goal")}
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.me, self.goal = self.np_random.choice(5, (2, 1), replace=False) - 2
        return {"goal": self.goal, "agent": self.me}, {}

    def step(self, action):
        self.me = (self.me + 2 * action - 1).clip(-2, 2)
        return {"goal": self.goal, "agent": self.me}, -1.0, (self.me == self.goal).all(), False, {}


def test_integer_boxes_in_a_dict_make_a_table():
    learner = Learner(Seek(), Settings(gamma=1.0, lr=1.0))
    learner.run(2000)
    distances = abs(np.arange(5) - np.arange(5)[:, None])
    assert np.array_equal(learner.v.reshape(5, 5), -distances)


def test_exploring_starts_reach_every_pair_even_when_greedy():
    mdp = tabular.text_map("S.#/..G")
    mdp.time_limit = 1
    learner = Learner(mdp, Settings("mc_control", exploration="greedy", exploring_starts=True))
    learner.run(16_000)
    expected = np.outer([1, 1, 0, 1, 1, 0], [1000] * 4)
    assert learner.state_dict()["updates"][0] == pytest.approx(expected, rel=0.15)


def test_an_action_that_repeats_another_is_not_learnt_twice():
    learner = Learner(problems.exploration_trap(), Settings(gamma=1.0))
    learner.run(50_000)
    assert learner.q[0] == pytest.approx([1, 10, 1, 10])
    assert learner.policy()[0].tolist() == [0, 1, 0, 0]


@pytest.mark.parametrize("settings", CONTROL, ids=label)
def test_every_control_method_solves_slippery_frozen_lake(settings):
    learner = Learner(gymnasium.make("FrozenLake-v1"), settings)
    learner.run(1_000_000)
    truth = learner.truth()
    assert truth["greedy_value"] >= 0.95 * truth["optimal_value"]


@pytest.mark.parametrize("name", ["Taxi-v4", "CliffWalking-v1"])
def test_q_learning_is_optimal_with_its_defaults(name):
    learner = Learner(gymnasium.make(name), Settings())
    learner.run(500_000)
    assert learner.truth()["greedy_value"] == pytest.approx(learner.truth()["optimal_value"])


def test_the_default_step_size_converges_where_a_constant_one_does_not():
    def error(**step_size):
        learner = Learner(MAZE, Settings(gamma=0.8, exploration="random", **step_size))
        learner.run(2_000_000)
        return learner.truth()["q_rmse"]

    assert error() < 0.02 and error(lr=0.1) > 0.08


@pytest.mark.parametrize("algorithm", PREDICTION)
@pytest.mark.parametrize("kind", ["uniform", "optimal", "actions", "chances", "run"])
def test_prediction_finds_the_values_of_the_policy_it_is_given(algorithm, kind, tmp_path):
    best = tabular.value_iteration(MAZE, 0.8)
    save_file({"q": -best.q, "v": best.v}, tmp_path / "policy.safetensors")
    policy, table = {
        "uniform": ("uniform", np.full((8, 3), 1 / 3)),
        "optimal": ("optimal", best.q.argmax(axis=1)),
        "actions": ((2,) * 8,) * 2,
        "chances": (((0.1, 0.0, 0.9),) * 8,) * 2,
        "run": (str(tmp_path), best.q.argmin(axis=1)),
    }[kind]
    learner = Learner(MAZE, Settings(algorithm, gamma=0.8, policy=policy, initial_value=5.0))
    learner.run(1_000_000)
    exact = tabular.evaluate_policy(MAZE, table, 0.8)
    assert learner.v == pytest.approx(exact.v, abs=0.1)
    assert learner.q == pytest.approx(exact.q, abs=0.1)
    assert learner.truth()["v_max_error"] == pytest.approx(abs(learner.v - exact.v).max())
    assert learner.truth()["policy_value"] == pytest.approx(exact.v.mean())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"policy": "optimum"}, "is not uniform, optimal or a run"),
        ({"policy": "optimal"}, "has no model"),
        ({"policy": (0, 1)}, "for each of 8 states"),
        ({"policy": (0,) * 7 + (3,)}, "policy for state 7"),
        ({"initial_value": (1.0, 2.0)}, "one per state"),
    ],
)
def test_settings_that_do_not_fit_the_problem_are_refused(recorded, changes, message):
    with pytest.raises((ValueError, OSError), match=message):
        Learner(recorded(MAZE), Settings("td", **changes))


def test_the_cache_hits_in_a_new_process_and_follows_an_edit_to_a_rule(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(tabular.__file__).parent, tmp_path / "tabular", ignore=ignored)
    script = """
import gymnasium
from tabular import Learner, Settings, loops, rules
learner = Learner(gymnasium.make("FrozenLake-v1"), Settings("td"), seed=1)
learner.run(20_000)
print(len(loops.loops_for(rules.td).simulate.stats.cache_hits), learner.v[14])
"""

    def run():
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        output = subprocess.check_output(
            [sys.executable, "-c", script], cwd=tmp_path, env=environment
        )
        return tuple(map(float, output.split()))

    learner = Learner(model_of(gymnasium.make("FrozenLake-v1")), Settings("td"), seed=1)
    learner.run(20_000)
    assert [run(), run()] == [(0, learner.v[14]), (1, learner.v[14])]
    rules = tmp_path / "tabular" / "rules.py"
    rules.write_bytes(rules.read_bytes().replace(b"(r + gamma * v[s2]", b"(-r + gamma * v[s2]"))
    assert run() == (0, -learner.v[14])
