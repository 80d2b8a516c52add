"""The truth is `policy.q_values` and `policy.act`, which encode with NumPy and Pillow."""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from gymnasium.vector.utils import concatenate, create_empty_array
from torch import nn
from toys import Noise

import dqn

DATA = Path(__file__).parent.parent / "data/format1"
DEEP = "agent=dqn agent.hidden=8 agent.batch_size=4 agent.learning_starts=12 agent.train_every=4 "
DEEP += "agent.replay.capacity=100 capture=false "
BRIEF = "steps=24 num_envs=1 eval.episodes=0 device=cpu "


class Anything(Noise):
    """Random rewards. Each mask allows the first option of each choice, and some others."""

    def __init__(self, observation_space, action_space=None, sizes=None):
        super().__init__(observation_space, action_space)
        self.sizes = sizes

    def reset(self, *, seed=None, options=None):
        return self.masked(super().reset(seed=seed)[0])

    def step(self, action):
        observation, info = self.masked(self.observation_space.sample())
        return observation, self.np_random.normal(), False, False, info

    def masked(self, observation):
        if not self.sizes:
            return observation, {}
        mask = np.concatenate([[1, *self.np_random.integers(2, size=n - 1)] for n in self.sizes])
        if isinstance(observation, dict) and "action_mask" in observation:
            return observation | {"action_mask": mask.astype(np.int8)}, {}
        return observation, {"action_mask": mask == 1}


def train(settings, make, **keys):
    overrides = (BRIEF + settings).split()
    return dqn.train(env=make, overrides=overrides, run_dir="run", quiet=True, **keys)


def sample(make, count):
    """Observations in a list and as a vector environment's batch, and any masks from `info`."""
    env = make()
    rows, infos = zip(*(env.reset(seed=seed) for seed in range(count)), strict=True)
    space = env.observation_space
    masks = np.array([info["action_mask"] for info in infos]) if infos[0] else None
    return list(rows), concatenate(space, rows, create_empty_array(space, count)), masks


def onnx_model(path):
    options = (onnxruntime := pytest.importorskip("onnxruntime")).SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    assert {node.shape[0] for node in session.get_inputs() + session.get_outputs()} == {"batch"}
    return partial(session.run, ["q_values", "action"])


def pt2_model(path):
    module = torch.export.load(path).module()

    def run(inputs):
        outputs = module({name: torch.tensor(array) for name, array in inputs.items()})
        return outputs["q_values"].numpy(), outputs["action"].numpy()

    return run


def assert_agrees(model, inputs, q, actions):
    assert np.ptp(q[:, 0]) > 1e-3  # or the observations would not matter
    for count in (len(q), 1):
        found_q, found_actions = model({name: array[:count] for name, array in inputs.items()})
        np.testing.assert_allclose(found_q, q[:count], atol=1e-4, rtol=0)
        np.testing.assert_array_equal(found_actions, actions[:count])


def assert_plays_the_same(model, policy, inputs, rows, masks=None):
    actions = list(map(policy.act, rows, [None] * len(rows) if masks is None else masks))
    assert_agrees(model, inputs, policy.q_values(rows, masks), actions)


def test_onnx_of_a_released_noisy_dueling_c51_on_vectors(cli):
    expected = json.loads((DATA / "q_values.json").read_text())["rainbow_cartpole"]
    said = cli("export --out new/policy.onnx", DATA / "rainbow_cartpole").out
    assert "observation (float32 [batch, 4])" in said
    inputs, q = np.float32(expected["observations"]), np.array(expected["q_values"])
    assert_agrees(onnx_model("new/policy.onnx"), {"observation": inputs}, q, q.argmax(1))


def test_onnx_of_quantiles_on_shrunk_images_with_masks():
    make = partial(Anything, Box(0, 255, (23, 31, 3), np.uint8), Discrete(4, start=-2), [4])
    run = train(DEEP + "agent.head=qr max_image_side=12 agent.standardize_inputs=true", make)
    rows, batch, masks = sample(make, 5)
    inputs = {"observation": batch, "action_mask": masks}
    assert not masks.all()
    assert_plays_the_same(onnx_model(dqn.export(run)), dqn.load(run), inputs, rows, masks)


@pytest.mark.parametrize(("file", "load"), [("a.onnx", onnx_model), ("a.pt2", pt2_model)])
def test_iqn_on_a_dict_with_compound_actions(file, load):
    space = Dict(
        board=MultiBinary((2, 4, 5)),
        arm=Dict(angles=Box(-1, 1, (2,), np.float64), grip=MultiDiscrete([2, 3], start=[1, -1])),
        action=Discrete(3, start=1),
        unused=Box(0, 1, (1,)),
        action_mask=MultiBinary(5),
    )
    make = partial(Anything, space, MultiDiscrete([2, 3], start=[5, 0]), [2, 3])
    run = train(DEEP + "agent.head=iqn observation_keys=[board,arm,action]", make)
    rows, batch, _ = sample(make, 5)
    inputs = {f"arm.{key}": array for key, array in batch["arm"].items()}
    inputs |= {key: batch[key] for key in ("board", "action_mask")}
    inputs["observation.action"] = batch["action"]
    assert_plays_the_same(load(dqn.export(run, file)), dqn.load(run), inputs, rows)


def test_onnx_of_the_fast_agent_scales_its_inputs_and_outputs():
    make = partial(Anything, Box(np.float32([100, -300]), np.float32([300, 50])))
    run = train(DEEP.replace("agent=dqn", "agent=fast"), make)
    rows, batch, _ = sample(make, 5)
    assert run.summary["updates"]
    assert_plays_the_same(onnx_model(dqn.export(run)), dqn.load(run), {"observation": batch}, rows)


def own_network(shape):
    return nn.Sequential(nn.Linear(shape[0], 6), nn.Tanh(), nn.Dropout())


def test_onnx_of_a_scalar_head_on_a_users_network_and_stacked_states():
    make = partial(Anything, Discrete(4, start=3), MultiBinary(2))
    run = train(DEEP + "frame_stack=3", make, network=own_network)
    q = dqn.load(run, network=own_network).q_values([[3, 6, 4], [5, 5], [6]])
    inputs = {"observation": np.array([[3, 6, 4], [2, 5, 5], [2, 2, 6]])}
    actions = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])[q.argmax(1)]
    assert_agrees(onnx_model(dqn.export(run, network=own_network)), inputs, q, actions)


def test_onnx_of_a_masked_table_over_a_tuple():
    space = Tuple([Discrete(3, start=1), Box(-1, 1, (2,), np.int8), MultiBinary(1)])
    make = partial(Anything, space, Discrete(3), [3])
    run = train("agent=q_learning steps=200", make)
    rows, batch, masks = sample(make, 20)
    inputs = {f"observation.{index}": array for index, array in enumerate(batch)}
    inputs["action_mask"] = masks
    assert_plays_the_same(onnx_model(dqn.export(run)), dqn.load(run), inputs, rows, masks)


def test_a_released_image_policy_runs_where_this_package_cannot_be_imported():
    expected = json.loads((DATA / "q_values.json").read_text())["dqn_pixels"]
    dqn.export(DATA / "dqn_pixels", "policy.pt2")
    script = f"""
import sys, torch
sys.modules["dqn"] = None
pixels = torch.tensor({expected["observations"][:1]}, dtype=torch.uint8)
print(torch.export.load("policy.pt2").module()({{"observation": pixels}})["q_values"].tolist())
"""
    printed = subprocess.check_output([sys.executable, "-c", script])
    np.testing.assert_allclose(json.loads(printed), expected["q_values"][:1], atol=1e-4)


@pytest.mark.parametrize(
    ("space", "settings"),
    [
        (Box(0, 200, (5,), np.uint8), ""),
        (Discrete(5, start=-1), ""),
        (Tuple([MultiDiscrete([[2, 3], [4, 2]]), Box(0, 9, (), np.uint8), MultiBinary(2)]), ""),
        (Box(0, 255, (3, 33, 26), np.uint8), "max_image_side=7"),
        (Box(0, 255, (20, 16, 3), np.uint8), "max_image_side=7"),
        (Box(0, 255, (17, 9), np.uint8), "max_image_side=9 frame_stack=2"),
        (Box(-1, 1, (2, 13, 11, 3)), "max_image_side=5 agent.network=mlp"),
        (Dict(a=Box(0, 1, (4, 4, 2), bool), b=Discrete(3), c=Box(0, 1, (2,))), "frame_stack=2"),
    ],
)
def test_the_module_encodes_as_training_does(build, space, settings):
    make = partial(Anything, space)
    policy = build(DEEP + BRIEF + settings, env=make).policy
    if "frame_stack" in settings:
        make = lambda: gymnasium.wrappers.FrameStackObservation(  # noqa: E731
            Anything(space), 2, padding_type=space.sample()
        )
    rows, batch, _ = sample(make, 4)
    q = policy.module(batch)
    np.testing.assert_allclose(q.detach(), policy.q_values(rows), atol=1e-6)
    assert q.requires_grad and np.ptp(q.detach().numpy()[:, 0]) > 0


def test_the_module_names_what_its_input_lacks(build):
    make = partial(Anything, Box(0, 1, (2,)), MultiDiscrete([2, 2]), None)
    module = build(DEEP + BRIEF, env=make).policy.module
    legal = module(torch.ones(1, 2), ([[1, 0]], [[1, 1]])).isfinite()
    assert legal.tolist() == [[True, True, False, False]]
    with pytest.raises(dqn.BadInput, match=r"shape \[batch, 2\], and is \[2\]"):
        module(torch.ones(2))


class FixedBatch(nn.Module):
    def __init__(self, shape):
        super().__init__()

    def forward(self, x):
        return x.view(len(x), -1)


def test_refusals_leave_an_earlier_file_alone(cli, monkeypatch):
    run = train(DEEP, partial(Anything, Box(0, 1, (2,))), network=FixedBatch)
    Path("policy.pt2").write_text("earlier")
    with pytest.raises(dqn.BadInput, match=r"cannot be exported as \.pt2.*batch"):
        dqn.export(run, "policy.pt2", network=FixedBatch)
    assert "--import" in cli("export run --out policy.pt2").err
    assert "should end in .onnx or .pt2" in cli("export run --out policy.pt").err
    released = DATA / "sarsa_frozenlake"
    prediction = dqn.train("td", "FrozenLake-v1", steps=10, eval={"episodes": 0}, quiet=True)
    assert "learns none to export" in cli("export", prediction.directory).err
    assert "an earlier release" in cli("export --best --out policy.pt2", released).err
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    assert "pip install onnx onnxscript" in cli("export --out policy.onnx", released).err
    assert [path.read_text() for path in Path().glob("policy*")] == ["earlier"]
