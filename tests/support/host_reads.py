"""Proving, without a GPU, that an update could be captured in a deterministic CUDA graph."""

import copy

import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode

from dqn.loops.replay import Trainer

# On CUDA these give varying bits, or copy from the host or wait for it.
UNSAFE = {"cumsum", "adaptive_max_pool2d_backward", "index_add", "put", "multinomial", "lift_fresh"}


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = set()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.names.add(operation.overloadpacket.__name__.rstrip("_"))
        return operation(*args, **(kwargs or {}))


def assert_no_host_read(trainer):
    """Fake tensors have shapes but no data, so whatever reads one raises."""
    observation = torch.from_numpy(trainer.envs.observation)
    mode = FakeTensorMode()
    parts = (trainer.learner, trainer.replay, observation)
    fakes = {id(tensor): mode.from_tensor(tensor) for tensor in tensors_in(parts, set())}
    learner, replay, observation = copy.deepcopy(parts, fakes)
    learner.online.skips_unchanged = learner.target.skips_unchanged = False  # as on a GPU
    with mode:
        twin = Trainer(trainer.envs, learner, replay, trainer.settings, seed=0)
    count = min(2, max(twin._update))
    with mode, Operations() as operations:
        errors = twin.sample_and_update(count)
        actions = twin.learner.greedy_actions(observation)
    assert errors.shape == (count * trainer.settings.batch_size,)
    assert actions.shape == (trainer.envs.count,)
    assert not operations.names & UNSAFE


def tensors_in(node, seen):
    if id(node) in seen or isinstance(node, type):
        return
    seen.add(id(node))
    if isinstance(node, torch.Tensor):
        yield node
    elif isinstance(node, list | tuple | dict):
        for item in node.values() if isinstance(node, dict) else node:
            yield from tensors_in(item, seen)
    elif hasattr(node, "__dict__"):
        yield from tensors_in(vars(node), seen)
