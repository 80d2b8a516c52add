import gymnasium
import numpy as np
import pytest
from training import until_updates

from dqn.envs.atari import AtariEnvs
from dqn.envs.games import find_game
from dqn.errors import BadInput

FIRE = 1


def started(game, count=1, seed=0, **more):
    envs = AtariEnvs(game, count, np.random.SeedSequence(seed), **more)
    envs.reset()
    return envs


def act(envs, actions):
    envs.send(np.broadcast_to(actions, envs.count).copy())
    return envs.recv()


@pytest.mark.parametrize(
    ("name", "protocol"),
    [
        ("MsPacman", "sticky"),
        ("ms_pacman", "sticky"),
        ("ALE/MsPacman-v5", "sticky"),
        ("ale_py:ALE/MsPacman-v5", "sticky"),
        ("MsPacmanNoFrameskip-v4", "classic"),
        ("MsPacman-v4", "classic"),
    ],
)
def test_each_spelling_is_one_game_that_skips_4_frames(build, configure, name, protocol):
    config = configure(f"env={name}")
    assert (config.env, config.atari.protocol) == ("MsPacman", protocol)
    ale = build(f"env={name} num_envs=1 agent.batch_size=1").envs.ale
    first, second = (ale.step(np.array([0]))[-1]["episode_frame_number"] for _ in range(2))
    assert second - first == 4


def test_other_environments_are_not_taken_for_games(monkeypatch):
    monkeypatch.setitem(gymnasium.registry, "Pong-v4", gymnasium.spec("CartPole-v1"))
    assert not find_game("Pong-v4") and not find_game("Tetris-v0")
    assert not any(map(find_game, ["Blackjack-v1", "Taxi-v4", "mine:Pong-v5", "CartPole-v1"]))
    with pytest.raises(BadInput, match="two players"):
        find_game("Warlords")


@pytest.mark.parametrize(("protocol", "terminals"), [("classic", 5), ("sticky", 1)])
def test_lives_run_down_within_one_game(protocol, terminals):
    envs, lives, seen, finished = started("Breakout", protocol=protocol), [], 0, []
    while not finished:
        lives.append(int(envs.lives[0]))
        step, finished = act(envs, FIRE)
        seen += step.terminal[0]
    assert list(dict.fromkeys(lives)) == [5, 4, 3, 2, 1]
    assert seen == terminals
    assert finished[0].length == len(lives)


def test_rewards_are_raw():
    envs, rng = started("Qbert"), np.random.default_rng(0)
    assert max(act(envs, rng.integers(6))[0].reward[0] for _ in range(200)) >= 25


@pytest.mark.parametrize(("protocol", "differ"), [("sticky", True), ("classic", False)])
def test_only_sticky_actions_make_equal_play_differ(protocol, differ, monkeypatch):
    monkeypatch.setattr("dqn.envs.atari.MAX_NOOPS", 0)
    envs, apart = started("Pong", 2, protocol=protocol), False
    assert not envs.observation[:, :3].any() and envs.observation[:, 3].any()
    for time in range(60):
        first, second = act(envs, 2 + time % 2)[0].observation
        apart |= not np.array_equal(first, second)
    assert apart == differ


def test_nothing_fires_for_the_agent_and_the_frame_limit_truncates():
    envs = started("Breakout", options={"max_num_frames_per_episode": 800})
    steps = [act(envs, 0)[0] for _ in range(200)]
    assert [step.ended[0] for step in steps] == [False] * 199 + [True]
    assert not any(step.terminal[0] for step in steps) and envs.lives[0] == 5
    assert np.array_equal(steps[-1].final[0, :3], steps[-2].observation[0, 1:])
    assert not steps[-1].observation[0, :3].any()


def test_neighbouring_seeds_share_no_environment():
    first, second = (set(started("Pong", 3, seed).state_dict()["seeds"]) for seed in (0, 1))
    assert len(first | second) == 6


@pytest.mark.parametrize("protocol", ["sticky", "classic"])
def test_games_are_restored_in_mid_play_from_a_bounded_history(protocol, monkeypatch):
    monkeypatch.setattr(AtariEnvs, "reseed_after", 200)
    envs, rng = started("Breakout", 2, protocol=protocol), np.random.default_rng(0)
    for _ in range(500):
        act(envs, rng.integers(4, size=2))
    state = envs.state_dict()
    assert len({len(history) for history in state["histories"]} - {500}) == 2
    other = started("Breakout", 2, seed=9, protocol=protocol, threads=2)
    assert not other.load_state_dict(state).any()
    for actions in rng.integers(4, size=(300, 2)):
        (ours, ended), (theirs, also_ended) = act(envs, actions), act(other, actions)
        assert all(map(np.array_equal, ours[:4], theirs[:4])) and ended == also_ended


@pytest.mark.parametrize("game", ["Backgammon", "Skiing", "VideoChess", "AirRaid"])
def test_odd_games_make_an_update(build, game):
    training = build(f"env={game} num_envs=1 agent.learning_starts=8 agent.batch_size=2")
    assert np.isfinite(until_updates(training, 1).metrics()["train/loss"])
