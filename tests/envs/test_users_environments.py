"""Environments as people write them: each trains, or is refused with the line to change."""

import os
import random
import subprocess
import sys
import time
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import tasks
import torch
from gymnasium import spaces
from PIL import Image
from runs import curves, fingerprint
from switches import TINY
from toys import Noise
from training import until_step

import dqn
from dqn.envs.actions import Actions

QUICK = {"quiet": True, "log": {"clip_frames": 0}}
SOON = "agent.gamma=0.3 agent.epsilon.steps=1000 agent.batch_size=32 agent.learning_starts=200"
SIGNPOST = (
    f"env=tasks:Signpost observation_keys=[sensors] {SOON} agent.network=dqn2013 agent.lr=1e-3"
)
ECHO = f"env=tasks:Echo frame_stack=3 {SOON}"


def killed_and_resumed(overrides):
    words = [*overrides.split(), "checkpoint.every=400", "run_dir=killed", "log.clip_frames=0"]
    with subprocess.Popen([sys.executable, "-m", "dqn", "train", *words]) as process:
        while len(list(Path().glob("killed/checkpoint/state-*s"))) < 2:
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
    assert dqn.status("killed")[0]["state"] == "interrupted"
    return dqn.resume("killed", imports="tasks", quiet=True)


def test_pqn_resumes_exactly_after_a_kill_in_the_middle_of_a_rollout(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    overrides = "agent=pqn env=tasks:Inventory agent.rollout_steps=33 steps=3200 device=cpu"
    whole = dqn.train(overrides=overrides.split(), **QUICK)
    assert fingerprint(killed_and_resumed(overrides).directory) == fingerprint(whole.directory)


@pytest.mark.parametrize(("overrides", "best"), [(SIGNPOST, 10), (ECHO, 8)])
def test_mixed_parts_and_a_stack_are_learnt_from_and_resume_exactly(monkeypatch, overrides, best):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    overrides += " steps=3200 agent.replay.capacity=1000 device=cpu"
    whole = dqn.train(overrides=overrides.split(), **QUICK)
    assert whole.score == best
    assert fingerprint(killed_and_resumed(overrides).directory) == fingerprint(whole.directory)


@pytest.mark.parametrize("discrete", [False, True])
def test_a_loaded_policy_keeps_the_stack_for_its_caller(discrete):
    keys = {"env_kwargs": {"discrete": discrete}}
    policy = dqn.load(dqn.train(overrides=ECHO.split(), steps=3200, **keys, **QUICK))
    env, score = tasks.Echo(discrete), 0
    seen = [env.reset(seed=1)[0]]
    with pytest.raises(dqn.BadInput, match=r"Call policy\.reset\(\)"):
        policy.act(seen[0])
    policy.reset()
    for _ in range(10):
        action = policy.act(seen[-1])
        assert action == policy.q_values([seen]).argmax()
        observation, reward, *_ = env.step(action)
        seen, score = [*seen, observation], score + reward
    assert score == 8


def test_the_replay_gives_back_each_part_as_it_was_seen_and_stores_it_once(build):
    image = spaces.Box(0, 255, (40, 30, 3), np.uint8)
    space = spaces.Tuple([spaces.Dict(a=image, b=spaces.Discrete(3)), spaces.Box(0, 1, (2, 3, 3))])
    training = build(
        "agent=dqn frame_stack=3 num_envs=2 agent.batch_size=2 agent.replay.capacity=2e5",
        env=lambda: Noise(space),
    )
    seen = [training.envs.observation]
    seen += [training.envs.observation for _ in zip(range(40), training, strict=False)]
    seen = np.concatenate(seen)
    batch = training.replay.gather(torch.arange(len(training.replay)))
    goes_on = (batch.next_action >= 0).numpy()
    assert list(batch.observation) == ["0.a", "1", "vector"] and not goes_on.all()
    for name, found in batch.observation.items():
        assert np.array_equal(found, seen[name][: len(found)])
        following = seen[name][2 : len(found) + 2]
        assert np.array_equal(batch.next_observation[name][goes_on], following[goes_on])
    kinds = [type(store).__name__ for store in training.replay.stores.values()]
    assert kinds == ["LZ4Store", "RawStore", "RawStore"]
    assert training.replay.stores["0.a"].read(torch.tensor([0])).shape == (1, 3, 40, 30)


def test_an_own_network_gets_a_dict_of_parts():
    class Both(torch.nn.Linear):
        def __init__(self, shapes):
            assert shapes == {"sensors.camera": (1, 8, 8), "vector": (1,)}
            super().__init__(65, 4)

        def forward(self, parts):
            return super().forward(torch.cat([part.flatten(1) for part in parts.values()], 1))

    keys = f"env=tasks:Signpost env_kwargs.side=8 observation_keys=[sensors] {TINY} steps=40"
    run = dqn.train(overrides=[*keys.split(), "agent.standardize_inputs=true"], network=Both)
    assert run.summary["updates"] == 6


def test_text_is_refused_with_the_line_that_leaves_it_out(cli):
    said = cli("train env=tasks:Signpost").err
    assert "part note is a Text" in said and not Path("runs").exists()
    line = said.split("'")[-2]
    assert line == "observation_keys=[sensors.camera,sensors.flip]"
    assert cli(f"train env=tasks:Signpost {TINY} steps=2 {line}").code == 0
    assert "Did you mean sensors?" in cli("train env=tasks:Signpost observation_keys=[sensor]").err


@pytest.mark.parametrize("agent", ["dqn", "q_learning"])
@pytest.mark.parametrize("kwargs", [{}, {"binary": True}, {"masked": True}])
def test_compound_actions_are_learnt_and_given_in_the_environments_form(agent, kwargs):
    overrides = SOON.split() if agent == "dqn" else []
    run = dqn.train(
        agent, "tasks:Dials", env_kwargs=kwargs, steps=2400, overrides=overrides, **QUICK
    )
    env, policy = tasks.Dials(**kwargs), dqn.load(run)
    for seed in range(8):
        wanted, info = env.reset(seed=seed)
        action = policy.act(wanted, mask=info.get("action_mask"))
        assert action.dtype == env.action_space.dtype
        assert env.step(action)[1] == (0.5 if info and wanted[0] == 1 else 1)


class Pair(gymnasium.Env):
    """Each keyword makes one part of it wrong."""

    action_space = spaces.Discrete(2)
    observation_space = spaces.Box(-1, 1, (2,))

    def __init__(self, first=None, result=None, actions=None):
        self.first, self.result = first, result
        self.action_space = actions or self.action_space

    def reset(self, *, seed=None, options=None):
        return (np.zeros(2, np.float32), {}) if self.first is None else self.first

    def step(self, action):
        return self.result or (np.zeros(2, np.float32), np.array([float(action)]), True, False, {})


class Seedless(Pair):
    def reset(self):
        return np.zeros(2)


def registered(**kwargs):
    spec = gymnasium.envs.registration.EnvSpec(
        "Pair-v0", lambda: Pair(**kwargs), max_episode_steps=9
    )
    return gymnasium.make(spec)


ZEROS = np.zeros(2, np.float32)
REFUSED = [
    (lambda: Pair(first=ZEROS), "reset returns no info. That is the old Gym"),
    (lambda: registered(first=ZEROS), "reset returns no info. That is the old Gym"),
    (lambda: Pair(result=(ZEROS, 0, False, {})), "four values. That is the old Gym"),
    (lambda: registered(result=(ZEROS, 0, False, {})), "four values. That is the old Gym"),
    (Seedless, "takes no seed. That is the old Gym"),
    (lambda: Pair(first=(ZEROS * np.nan, {})), "first observation is not finite"),
    (lambda: Pair(first=(np.zeros(1), {})), r"has the shape \(1,\), not \(2,\)"),
    (lambda: Pair(result=(ZEROS, ZEROS, False, False, {})), "reward should be one number"),
    (lambda: Pair(result=(ZEROS, None, False, False, {})), "reward should be one number"),
    (lambda: Pair(actions=spaces.MultiBinary(40)), "past the limit of 10,000"),
    (lambda: Pair(result=(ZEROS, 0, False, False, {"action_mask": [1, 0]})), "reset does not"),
    (lambda: gymnasium.wrappers.FlattenObservation(tasks.Board()), "hides the observation's"),
    (lambda: Noise(spaces.Dict({(0, 1): spaces.Discrete(2)})), "keys should be text or integers"),
    (lambda: tasks.Quadrant("mislabelled"), "values from 0.4 to 0.9, and its space is of uint8"),
    (
        lambda: gymnasium.wrappers.NormalizeObservation(gymnasium.make("CartPole-v1")),
        "NormalizeObservation wrapper is not needed",
    ),
]


@pytest.mark.parametrize(("make", "said"), REFUSED)
def test_a_broken_contract_is_refused_before_any_directory(make, said):
    with pytest.raises(dqn.BadInput, match=said):
        dqn.train(env=make)
    assert not list(Path().iterdir())


class Coin(Pair):
    observation_space = spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, *super().step(action)[1:]


@pytest.mark.parametrize("agent", ["dqn", "q_learning"])
def test_a_reward_of_the_shape_1_is_accepted(agent):
    assert dqn.train(agent, Coin, steps=1400, **QUICK).score == 1


def test_a_policy_refuses_what_it_would_misread(build):
    with pytest.raises(dqn.BadInput, match=r"observations do not fit.*is not finite"):
        build("env=CartPole-v1").policy.act([np.nan] * 4)
    policy, frame = (
        build("env=tasks:Quadrant agent.batch_size=1").policy,
        tasks.Quadrant().reset()[0],
    )
    assert policy.q_values([frame]).tolist() == policy.q_values([frame.astype(float)]).tolist()
    for divided in (frame / 255, (frame > 200) * 1.0):
        with pytest.raises(dqn.BadInput, match="pixels from 0 to 255"):
            policy.act(divided)


class Licensed(gymnasium.Wrapper):
    """Only one can be open at a time."""

    is_open = False

    def __init__(self, id="CartPole-v1", render_mode=None):
        if Licensed.is_open:
            raise RuntimeError("the licence is in use")
        Licensed.is_open = True
        super().__init__(gymnasium.make(id, render_mode=render_mode))

    def close(self):
        Licensed.is_open = False


def test_a_simulator_of_which_only_one_may_be_open():
    with pytest.raises(dqn.BadInput, match=r"licence is in use.*set num_envs=1"):
        dqn.train(env=Licensed)
    keys = f"{TINY} num_envs=1 steps=90 eval.every=30 eval.episodes=3 log.clip_frames=2".split()
    run, usual = (dqn.train(env=env, overrides=keys) for env in (Licensed, "CartPole-v1"))
    assert fingerprint(run.directory)["episodes"] == fingerprint(usual.directory)["episodes"]
    seen = [[0.1] * 4]
    assert dqn.load(run).q_values(seen).tolist() == dqn.load(usual).q_values(seen).tolist()
    assert len(dqn.evaluate(run, env=Licensed)) == 3 and not Licensed.is_open
    keys = {"env_kwargs": {"id": "Taxi-v4"}, "steps": 900, "eval": {"every": 300, "episodes": 2}}
    assert dqn.train("sarsa", Licensed, **keys).score < 0 and not Licensed.is_open


@pytest.mark.parametrize(
    ("shape", "setting", "read"),
    [
        ((17, 8, 8), "auto", (17, 8, 8)),
        ((8, 8, 17), "auto", (17, 8, 8)),
        ((6, 7, 2), "auto", (2, 6, 7)),
        ((10, 10, 4), "auto", (4, 10, 10)),
        ((9, 6, 7), "first", (9, 6, 7)),
        ((2, 6, 7), "last", (7, 2, 6)),
        ((17, 8, 8), "shorter", (8, 17, 8)),
    ],
)
def test_a_board_is_read_rightly_and_gets_a_small_network(build, shape, setting, read):
    training = build(f"image_channels={setting}", env=lambda: Noise(spaces.MultiBinary(shape)))
    assert training.envs.layout.main.shape == read
    assert sum(p.numel() for p in training.agent.learner.online.parameters()) < 300_000


def test_numbers_in_info_become_curves():
    class Reporting(tasks.Seek):
        def step(self, action):
            *result, info = super().step(action)
            return *result, info | {"three": 3, "inner": {"half": np.float32(0.5)}, "text": "no"}

    def make():
        return gymnasium.wrappers.TimeLimit(Reporting(), 10)

    run = dqn.train(env=make, steps=800, overrides=["log.every=800", "eval.epsilon=1"], **QUICK)
    logged = {tag: points[-1][1] for tag, points in curves(run.directory).items()}
    assert (logged["info/three"], logged["info/inner/half"]) == (3, 0.5)
    assert 0 < logged["info/is_success"] == pytest.approx(logged["train/episode_return"])
    assert 0 < logged["eval/success_rate"] == pytest.approx(run.score)


def test_a_table_learns_integer_boxes_in_a_dict():
    run = dqn.train(
        "q_learning", "tasks:Seek", steps=60_000, overrides=["agent.gamma=0.9"], **QUICK
    )
    assert run.score == 1 and curves(run.directory)["eval/success_rate"][-1][1] == 1
    assert dqn.load(run).act({"agent": np.array([2, 2]), "target": np.array([2, 3])}) == 0


def test_a_table_keeps_each_bound_of_its_box():
    space = spaces.Box(np.array([-2, 3]), np.array([0, 4]), dtype=int)
    run = dqn.train("q_learning", lambda: Noise(space), steps=2000, **QUICK)
    with dqn.build("q_learning", lambda: Noise(space), steps=2000) as training:
        table = until_step(training, 2000).learner.q
    every = [[a, b] for a in (-2, -1, 0) for b in (3, 4)]
    assert dqn.load(run).q_values(every).tolist() == table.tolist()


class Glowing(Pair):
    def render(self):
        shy = os.environ.get("SDL_VIDEODRIVER") == "dummy"  # as highway-env is
        return np.full((10, 10, 3), 0.0 if shy else 0.8)


def test_frames_of_floats_are_visible(monkeypatch):
    monkeypatch.delenv("SDL_VIDEODRIVER", raising=False)
    video = dqn.play(dqn.train(env=Glowing, steps=16, **QUICK), env=Glowing)
    with Image.open(video.path) as film:
        assert film.convert("RGB").getpixel((20, film.height // 2))[0] == pytest.approx(204, abs=8)


class Gambler(Pair):
    """All its randomness is global."""

    def step(self, action):
        seen = np.float32([random.random(), np.random.rand()])  # noqa: NPY002
        return seen, action * seen[0] + self.action_space.sample(), seen[1] < 0.1, False, {}


def test_an_environment_that_draws_from_the_global_generators_resumes_exactly():
    whole, half = (dqn.train(env=Gambler, steps=n, overrides=TINY.split()) for n in (120, 60))
    assert dqn.resume(half, steps=120, env=Gambler).summary["exact"]
    assert fingerprint(half.directory) == fingerprint(whole.directory)


class Curriculum(Coin):
    """Its rewards depend on its past, and its observations do not show that."""

    episodes = 0

    def step(self, action):
        self.episodes += 1
        return 0, float(self.episodes), True, False, {}


def test_a_replay_that_earns_other_rewards_is_not_called_exact():
    run = dqn.train(env=Curriculum, steps=1100, overrides=[*TINY.split(), "num_envs=1"])
    assert not dqn.resume(run, steps=1101, env=Curriculum).summary["exact"]


class Connected(Coin):
    """All copies share one connection, which the first to close ends."""

    is_up = False

    def __init__(self):
        Connected.is_up = True

    def step(self, action):
        assert Connected.is_up
        return 0, torch.tensor(1.0), True, False, {"huge": 2**1100, "one": 1}

    def close(self):
        Connected.is_up = False


@pytest.mark.parametrize("agent", ["dqn", "sarsa"])
def test_a_simulator_with_one_shared_connection(agent):
    run = dqn.train(agent, Connected, num_envs=1, steps=30, eval={"every": 10}, **QUICK)
    assert run.score == 1 and curves(run.directory)["info/one"] == [(30, 1)]


def test_a_vector_environments_batch_of_tuples(build):
    space = spaces.Tuple([spaces.Discrete(3), spaces.Discrete(3)])
    q_values = build("num_envs=2", env=lambda: Noise(space)).policy.q_values
    listed = q_values([(2, 0), (2, 1)]).tolist()
    assert q_values((np.array([2, 2]), np.array([0, 1]))).tolist() == listed
    assert q_values(((2, 0), (2, 1))).tolist() == listed


def test_masks_of_two_binary_choices():
    combine = Actions(spaces.MultiBinary(2)).combine_masks
    assert combine(([1, 1], [0, 1])).tolist() == [0, 1, 0, 1]
    assert combine(np.array([[1, 1], [0, 1]])).ravel().tolist() == [1, 1, 0, 1]
    with pytest.raises(dqn.BadInput, match="may be of the combinations, or"):
        combine([1, 1, 0, 1])
