"""Proving, without a GPU, that an update could be captured in a deterministic CUDA graph."""

import copy

import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode

# On CUDA these give varying bits, or copy from the host or wait for it.
UNSAFE = {"cumsum", "adaptive_max_pool2d_backward", "index_add", "put", "multinomial", "lift_fresh"}


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.calls.append(operation.overloadpacket.__name__.rstrip("_"))
        return operation(*args, **(kwargs or {}))


def assert_no_host_read(training):
    """Fake tensors have shapes but no data, so whatever reads one raises. Needs capture=false."""
    parts, mode = (training.agent, torch.from_numpy(training.envs.observation)), FakeTensorMode()
    fakes = {id(tensor): mode.from_tensor(tensor) for tensor in tensors_in(parts, set())}
    agent, observation = copy.deepcopy(parts, fakes)
    with mode, Operations() as operations:
        if agent.settings.rollout_steps:
            slots = agent.replay.latest(agent.settings.rollout_steps)
            errors, count = agent.update(slots, agent.returns(slots)), agent.size
        else:
            errors, count = agent.sample_and_update(2), 2 * agent.settings.batch_size
        q = agent.actor.forward(observation)
    assert errors.shape == (count,)
    assert len(q) == training.envs.count
    assert not UNSAFE.intersection(operations.calls)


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
