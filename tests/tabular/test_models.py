"""MDPs, text maps, their environments, and when an environment's table can be trusted."""

from itertools import product

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.toy_text import FrozenLakeEnv
from gymnasium.utils.env_checker import check_env
from hypothesis import given, settings
from hypothesis import strategies as st

from tabular import (
    MDP,
    MDPEnv,
    StateIndexer,
    evaluate_policy,
    model_of,
    register_envs,
    text_map,
    value_iteration,
)
from tabular.textbook.problems import exploration_trap, maximization_bias, random_mdp, random_walk

P = [[[0.5, 0.5], [1.0, 0.0]], [[0.0, 1.0], [0.0, 1.0]]]
R = [[2.0, -1.0], [0.0, 0.0]]
ARGUMENTS = {
    "textbook/Arrays-v0": {"transitions": P, "rewards": R},
    "textbook/Table-v0": {"table": FrozenLakeEnv().P},
}


def test_an_absorbing_state_without_reward_is_terminal():
    mdp = MDP.from_arrays(P, R)
    assert mdp.terminal.tolist() == [False, True]
    assert value_iteration(mdp, 1.0).q[0] == pytest.approx([4, 3])  # V = 2 + V / 2


def test_a_named_terminal_state_pays_nothing_more():
    mdp = MDP.from_arrays(P, [[2, -1], [9, 9]], terminal=[1])
    assert value_iteration(mdp, 1.0).v == pytest.approx([4, 0])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: MDP.from_arrays([[[0.5, 0.4]], [[0, 1]]], [[0], [0]]), "state 0 .* sum to 0.9"),
        (lambda: MDP.from_arrays([[[0, 1]], [[-1, 2]]], [[0], [0]]), "state 1 .* negative"),
        (lambda: MDP.from_arrays(P, [[0, np.inf], [0, 0]]), "Action 1 in state 0 .* not finite"),
        (lambda: MDP.from_arrays(P, [1, 2]), r"rewards has shape \(2,\)"),
        (lambda: MDP.from_arrays(P, R, start=2), "start must be a state from 0 to 1"),
        (lambda: MDP.from_arrays(P, R, terminal=[5]), "terminal must list"),
        (lambda: MDP.from_arrays(P, R, choices=[3, 1]), "choices must be"),
        (lambda: MDP.from_table({0: {0: [(1.0, 3, 0, False)]}}), "outside 0 to 0"),
        (lambda: MDP.from_table({0: {0: []}}), "Each outcome must hold"),
        (lambda: MDP.from_table({1: {0: []}}), "numbered from 0"),
        (lambda: MDP.from_outcomes((2, 1), [(0, 0, 1, 1, 0, 0)]), "state 1 has no outcome"),
        (lambda: text_map("S../.G"), "Row 2 of the map has 2 cells, not 3"),
        (lambda: text_map("S?G"), r"holds '\?'"),
        (lambda: text_map("..G"), "no start"),
        (lambda: MDP.from_arrays([[[0.9, 0.09]], [[0, 1]]], [[0], [0]]), "sum to 0.99"),
        (lambda: MDP.from_outcomes((1, 1), [(0, 0, 0.999, 0, 0, 0)]), "sum to 0.999"),
        (lambda: MDP.from_outcomes((1, 1), [(0, 0, 0.05, 0, 0, 0)] * 19), "sum to 0.95"),
        (lambda: random_walk(1e8), "states is .* from 1 to 25,000,000"),
        (lambda: random_walk(2.5), "states is 2.5"),
        (lambda: maximization_bias(10**9), "actions is 1000000000"),
        (lambda: exploration_trap(1e8), "actions is .* from 2 to"),
        (lambda: random_mdp(1e8), "states is"),
        (lambda: random_mdp(successors=np.inf), "successors is inf"),
    ],
)
def test_a_bad_model_is_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()


@pytest.mark.parametrize(
    "chances", [[0.3333] * 3, [0.33] * 3, [0.17] * 6, [0.666, 0.333], np.float32([0.333] * 3)]
)
def test_rounded_probabilities_are_scaled_to_sum_to_one(chances):
    n = len(chances)
    mdp = MDP.from_arrays(np.tile(chances, (n, n, 1)), np.ones((n, n)), start=chances)
    assert mdp.start @ evaluate_policy(mdp, [chances] * n, 0.999).v == pytest.approx(1000)


def test_a_size_may_be_written_as_a_float():
    assert evaluate_policy(random_walk(1e3), [0] * 1002, 1).v[500] == pytest.approx(500 / 1001)
    assert exploration_trap(1e1).rewards[1].tolist() == [10] + [-1000] * 9


@pytest.mark.parametrize("rows", ["\ufeffS.\r\n.G\r\n", ["\ufeffS.\n", ".G"]])
def test_a_text_map_may_begin_with_a_byte_order_mark(rows):
    assert text_map(rows).grid.rows == ("S.", ".G")


def test_a_text_map_can_state_gymnasiums_problems():
    lake = text_map("SFFF/FHFH/FFFH/HFFG", 0, goal_reward=1, fall_reward=0, slip=2 / 3)
    theirs = model_of(gymnasium.make("FrozenLake-v1"))
    assert value_iteration(lake, 0.99).q[:, ::-1] == pytest.approx(value_iteration(theirs, 0.99).q)
    names = "textbook/Cliff-v0", "CliffWalking-v1"
    ours, theirs = (value_iteration(model_of(gymnasium.make(name)), 0.9).q[:37] for name in names)
    assert ours == pytest.approx(theirs)


@pytest.mark.parametrize("name", [name for name in gymnasium.registry if "textbook/" in name])
def test_every_id_is_a_sound_environment_with_a_model(name):
    env = gymnasium.make(name, **ARGUMENTS.get(name, {}))
    check_env(env.unwrapped, skip_render_check=True)
    assert model_of(env).shape == (env.observation_space.n, env.action_space.n)


def test_registering_again_changes_nothing():
    before = dict(gymnasium.registry)
    register_envs()
    assert all(gymnasium.registry[name] is spec for name, spec in before.items())


def test_the_environment_samples_the_model():
    env = MDPEnv(text_map("..../.S../....", slip=0.4))
    landings = []
    for seed in range(2000):
        env.reset(seed=seed)
        landings.append(env.step(1)[0])
    assert np.bincount(landings)[[6, 1, 9]] / 2000 == pytest.approx([0.6, 0.2, 0.2], abs=0.04)


def test_the_environment_adds_the_models_noise():
    env, rewards = MDPEnv(maximization_bias()), []
    for seed in range(2000):
        env.reset(seed=seed)
        rewards.append([env.step(1)[1], env.step(7)[1]])
    assert np.mean(rewards, axis=0) == pytest.approx([0, -0.1], abs=0.07)
    assert np.std(rewards, axis=0) == pytest.approx([0, 1], abs=0.07)


def test_a_grid_is_drawn_with_the_agent_where_it_is():
    env = gymnasium.make("textbook/TextMap-v0", rows=["S.G"], render_mode="rgb_array")
    env.reset(seed=0)
    before = env.render()
    env.step(1)
    changed = (before != env.render()).any(axis=(0, 2)).reshape(3, -1).any(axis=1)
    assert before.dtype == np.uint8 and changed.tolist() == [True, True, False]


def test_a_table_is_used_only_where_it_is_the_whole_truth():
    class Subclass(FrozenLakeEnv):
        pass

    taxi = gymnasium.make("Taxi-v4")
    assert model_of(taxi).time_limit == 200
    assert model_of(gymnasium.wrappers.TimeLimit(taxi, 7)).time_limit == 7
    assert model_of(gymnasium.make("CliffWalking-v1")).time_limit is None
    assert model_of(gymnasium.make("Taxi-v4", fickle_passenger=True)) is None
    assert model_of(gymnasium.wrappers.TransformReward(taxi, abs)) is None
    assert model_of(gymnasium.make("Blackjack-v1")) is None
    assert model_of(Subclass()) is None


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(1, 4), st.integers(-3, 3)), min_size=2, max_size=4))
def test_the_indexer_counts_through_a_space_in_order(digits):
    sizes, starts = np.array(digits).T
    space = spaces.Tuple(
        [
            spaces.Discrete(sizes[0], start=starts[0]),
            spaces.MultiDiscrete(sizes[1:], start=starts[1:]),
        ]
    )
    everything = [starts + offset for offset in np.ndindex(*sizes)]
    indexer = StateIndexer(space)
    assert indexer.batch((x[0], x[1:]) for x in everything).tolist() == list(range(indexer.size))


def test_the_indexer_counts_through_nested_boxes_and_bits_in_the_order_of_the_space():
    box = spaces.Box(np.array([-1, 5]), np.array([1, 6]), dtype=np.int8)
    inner = spaces.Dict(bits=spaces.MultiBinary([1, 2]), flag=spaces.Box(0, 1, (), bool))
    indexer = StateIndexer(spaces.Dict([("z", box), ("a", spaces.Tuple([inner]))]))
    everything = [
        {"a": ({"flag": np.bool_(flag), "bits": np.array([bits])},), "z": np.int8([x, y])}
        for x, y, *bits, flag in product((-1, 0, 1), (5, 6), *[(0, 1)] * 3)
    ]
    assert indexer.batch(everything).tolist() == list(range(48)) and indexer.size == 48
    with pytest.raises(ValueError, match="is not in Dict"):
        indexer({"z": [0, 5]})


@pytest.mark.parametrize("observation", [3, -1, 0.5, (0, 0), "a", None, float("nan")])
def test_the_indexer_refuses_an_observation_outside_the_space(observation):
    with pytest.raises(ValueError, match="is not in Discrete"):
        StateIndexer(spaces.Discrete(3))(observation)


def test_the_indexer_refuses_spaces_that_make_no_table():
    with pytest.raises(ValueError, match=r"Box of shape \(84, 84\)"):
        StateIndexer(spaces.Box(0, 255, (84, 84), np.uint8))
    with pytest.raises(ValueError, match="made of whole numbers"):
        StateIndexer(spaces.Dict(speed=spaces.Box(0, 1)))
    with pytest.raises(ValueError, match="past the limit of 50,000,000"):
        StateIndexer(spaces.MultiDiscrete([256] * 128))
