"""Each test runs on the CPU, and with `pytest -m cuda` on a GPU."""

import numpy as np
import pytest
import small_mdp
import torch
from devices import DEVICES, has_room, recorder, without_waiting
from runs import fingerprint
from switches import SWITCHES, TINY, TINY_PQN
from torch import nn
from training import until_step, until_updates

import dqn
from dqn.layout import Part
from dqn.replay.stores import RawStore
from dqn.speed.capture import Captured
from dqn.speed.shortcuts import Shortcuts

pytestmark = pytest.mark.parametrize("device", DEVICES)

PONG = "env=Pong agent.learning_starts=160 agent.replay.capacity=320 agent.replay.store=raw"
PONG += " agent.target_sync=32 eval.episodes=0"
PQN_PONG = "env=Pong agent=pqn num_envs=2 agent.rollout_steps=10 agent.epochs=1 eval.episodes=0"
MIXED = "env=tasks:Signpost observation_keys=[sensors] env_kwargs.side=8"
# Each with the sizes of the groups of updates that it makes or, for PQN, of its batches.
RUNS = {
    **{f"env=CartPole-v1 {TINY} {switch}": {1} for switch in SWITCHES},
    f"{PONG} num_envs=2 agent=nature agent.tau=0.1 agent.weight_decay=0.1": {1},
    f"{PONG} num_envs=2 agent.train_every=1 agent=rainbow agent.replay.store=lz4": {1, 2},
    f"{PONG} num_envs=2 agent=iqn": {1},
    f"{PONG} num_envs=2 agent=btr agent.train_every=32": {1},
    f"env=tasks:Inventory {TINY} frame_stack=2 agent=rainbow agent.munchausen=true": {1},
    f"{MIXED} {TINY} agent.train_every=1 agent.replay.store=raw": {1, 2},
    f"{MIXED} {TINY} agent.replay.store=lz4": {1},
    f"{PONG} num_envs=2 precision=bfloat16": {1},
    f"{PONG} num_envs=2 agent=drq": {1, 2},
    f"{PONG} num_envs=2 agent=drq agent.replay.store=lz4": {1, 2},
    f"{PQN_PONG} agent.batch_size=2": {2},
    f"env=tasks:Inventory {TINY_PQN} agent.rollout_steps=5 agent.batch_size=4": {3, 4},
}
SMALLER = {"cpu": "agent.batch_size=2 atari.frame_size=36", "cuda": ""}
AT_FULL_SIZE = {PONG: {1, 3, 4}, f"{PONG} agent=fast": {1, 2}}


@pytest.fixture
def recorded(build, device):
    """Training with graphs, or with their stand-in."""

    def make(overrides):
        training = build(f"{overrides} device={device} capture={device == 'cuda'}")
        training.shortcuts = training.shortcuts or Shortcuts(
            training.agent, record=recorder(device)
        )
        return training

    return make


@pytest.mark.parametrize(("overrides", "groups"), (AT_FULL_SIZE | RUNS).items())
def test_graphs_are_used_and_the_host_waits_only_for_actions(
    recorded, caplog, device, overrides, groups
):
    size = "" if overrides in AT_FULL_SIZE else SMALLER[device]
    size = "" if "Inventory" in overrides else size
    training = recorded(f"{overrides} {size} agent.epsilon.start=0 agent.epsilon.end=0")
    agent, envs, shortcuts = training.agent, training.envs, training.shortcuts
    until_step(training, agent.learning_starts + 48)
    assert {count for count, graph in shortcuts.recordings.items() if graph.checked} == groups
    assert all(shortcut.active for shortcut in shortcuts.installed) and not caplog.text
    assert shortcuts.why_no_graphs() is None
    assert agent.replay.device.type == ("cpu" if "lz4" in overrides else device)

    updates, actions = agent.updates, np.zeros(envs.count, np.int64)
    with without_waiting(agent.replay.device.type):
        while agent.updates < updates + 2:
            observation = envs.observation
            envs.send(actions)
            agent.learn()
            agent.observe(observation, actions, envs.recv()[0])
    assert np.isfinite(list(training.metrics().values())).all()


@pytest.mark.parametrize(
    "overrides",
    [
        f"{PONG} num_envs=2 agent.train_every=1",
        f"{PONG} num_envs=2 agent=btr agent.train_every=16",
        f"env=CartPole-v1 {TINY} agent=rainbow",
        f"{PONG} num_envs=2 agent=drq",
        PQN_PONG,
    ],
)
def test_a_seed_repeats_and_a_resume_is_exact(device, overrides):
    words = f"{overrides} {SMALLER[device]} device={device}".split()
    whole, half = (dqn.train(overrides=words, steps=steps, quiet=True) for steps in (224, 192))
    dqn.resume(half.directory, steps=224, quiet=True)
    assert fingerprint(half.directory) == fingerprint(whole.directory)
    assert half.summary["exact"] and half.summary["device"].startswith(device)


def test_a_run_moves_between_devices_and_stores(device):
    words = f"env=toys:pixels {TINY} agent=rainbow agent.replay.store=raw device={device}".split()
    run = dqn.train(overrides=words, steps=40)
    dqn.resume(
        run.directory, steps=60, imports="toys", overrides=["device=cpu", "agent.replay.store=lz4"]
    )
    dqn.resume(
        run.directory,
        steps=80,
        imports="toys",
        overrides=[f"device={device}", "agent.replay.store=raw"],
    )
    assert (run.summary["steps"], run.summary["updates"]) == (80, 16)
    assert run.summary["exact"] == (device == "cpu")


def test_the_recorded_update_finds_the_optimal_values(recorded):
    training = until_step(recorded(small_mdp.OVERRIDES), 16_000)
    assert training.shortcuts.why_no_graphs() is None
    assert np.abs(training.policy.q_values(range(3)) / small_mdp.optimal_q() - 1).max() < 0.05


def test_graphs_follow_a_store_that_grows(recorded, build, device):
    overrides = f"env=toys:OneState {TINY} agent.replay.capacity=200 agent.learning_starts=4"
    training = recorded(overrides)
    slots = training.replay.slots
    until_step(training, 160)
    plain = until_step(build(f"{overrides} device={device} capture=false"), 160)
    assert training.replay.slots > slots and training.shortcuts.why_no_graphs() is None
    np.testing.assert_allclose(training.policy.q_values([0]), plain.policy.q_values([0]), 1e-4)


def test_a_failed_capture_costs_no_other_graph(recorded, caplog, device):
    training = until_updates(recorded(f"env=CartPole-v1 {TINY} agent.noisy=true"), 2)
    ones = torch.ones(2, device=device)

    def reads_back(x):
        return torch.rand_like(x) * 0 + x * float(x.sum())

    failing = Captured("the test's graph", reads_back, [], ones.device, recorder(device))
    assert failing(ones).tolist() == [2, 2] and "Not using the test's graph" in caplog.text
    until_updates(training, 4)
    assert training.shortcuts.why_no_graphs() is None
    actor, seen = training.agent.actor, training.envs.observation
    assert (actor.q_values(seen) != actor.q_values(seen)).any()  # the noise is still drawn afresh


def test_a_store_of_more_than_2_to_the_32_elements(device):
    part, slots = Part("image", (4, 84, 84), "uint8", stack=4), 620_000
    if not has_room(device, slots * 84 * 84):
        pytest.skip("this GPU has no room for 4.4 GB")
    store = RawStore(slots, part, torch.device(device))
    # Each lies where an offset of 31 or 32 bits would have wrapped round to another.
    places = [0, 2**31 // 7056, 2**31 // 7056 + 1, 2**32 // 7056, 2**32 // 7056 + 1, slots - 1]
    frames = np.random.default_rng(0).integers(256, size=(6, 1, 84, 84), dtype=np.uint8)
    for place, frame in zip(places, frames, strict=True):
        store.write(place, frame[None])
    wanted = torch.tensor(places * 8, device=device)  # CUDA has another kernel for few indexes
    read = Captured("reading", store.read, [], wanted.device, recorder(device))
    assert np.array_equal(read(wanted).cpu(), np.tile(frames, (8, 1, 1, 1))) and read.active
    store.restore(places[::-1], store.export(places))
    assert np.array_equal(store.read(wanted[:6]).cpu(), frames[::-1])


def test_the_first_lines_say_what_the_run_got(cli, device):
    said = cli(f"train env=CartPole-v1 {TINY} steps=2 precision=float32 device={device}").err
    on = {
        "cpu": ("Device: cpu", "; float32;", "in host memory, raw", "graphs: no, because"),
        "cuda": ("Device: cuda:0", "; float32 without TF32;", "on the GPU, raw", "graphs: yes"),
    }
    assert all(part in said for part in on[device]), said


def test_an_update_that_does_not_fit_is_refused_at_the_start(tmp_path, device):
    def greedy_for_memory(update):
        return update.features.new_ones(2**22, 2**22).sum()

    with pytest.raises(dqn.BadInput, match=r"does not fit into the memory.*agent.batch_size"):
        dqn.train(env="CartPole-v1", auxiliary=greedy_for_memory, device=device)
    assert not list(tmp_path.iterdir())


class Scattering(nn.Linear):
    """`put_` has no deterministic form on either device."""

    def __init__(self, shape):
        super().__init__(*shape, 4)

    def forward(self, observation):
        first = observation.new_zeros(1, dtype=torch.int64)
        return super().forward(observation.clone().put_(first, observation[0, :1]))


class Drifting(Scattering):
    """Like a kernel of its own whose sums come out in any order, which PyTorch cannot know of."""

    def forward(self, observation):
        return nn.Linear.forward(self, observation + np.random.default_rng().random())


@pytest.mark.filterwarnings("ignore:put_")
@pytest.mark.parametrize(
    ("network", "exact"),
    [(lambda shape: nn.Linear(*shape, 4), True), (Scattering, False), (Drifting, False)],
)
def test_a_run_claims_to_be_exact_only_if_its_kernels_repeat(device, network, exact):
    run = dqn.train(
        "dqn", "CartPole-v1", overrides=TINY.split(), network=network, steps=2, device=device
    )
    assert run.summary["exact"] == exact
    assert torch.get_deterministic_debug_mode() == 0
