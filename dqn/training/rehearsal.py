"""Trying an update at start-up, so that what is wrong with it is not found after the warm-up."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from dqn import machine
from dqn.agent.base import DeepAgent
from dqn.agent.network import QNetwork
from dqn.device import HOST, is_out_of_memory, random_state, set_random_state, upload_observation
from dqn.errors import BadInput
from dqn.randomness import aside
from dqn.training.parts import Parts
from dqn.training.placement import size

ADVICE = "Lower agent.batch_size or agent.hidden, or choose a smaller agent.network."
_NOT_DETERMINISTIC = " does not have a deterministic implementation"


def rehearse(agent: DeepAgent, parts: Parts, observation: np.ndarray) -> str | None:
    """Act and update on made-up data, and undo it. Returns why a run may not repeat, if so."""
    agent.replay.put_example(observation)
    if agent.device.type == "cpu":  # where running out of memory kills the process unannounced
        with _undone(agent, parts):
            _check_host_memory(agent, observation[:1])
    if not {*parts.own} - {"exploration"}:
        _try_once(agent, parts, observation)
        return None
    with warnings.catch_warnings(record=True, action="always") as caught:
        first, second = (_try_once(agent, parts, observation) for _ in range(2))
    for warning in caught:
        kernel, found, _ = str(warning.message).partition(_NOT_DETERMINISTIC)
        if found:
            return f"your code uses {kernel}, which PyTorch cannot run deterministically"
    if not all(a.tobytes() == b.tobytes() for a, b in zip(first, second, strict=False)):
        return "the same update, made twice with your code, gave two results"
    return None


def _try_once(agent: DeepAgent, parts: Parts, observation: np.ndarray) -> list[np.ndarray]:
    """Returns the weights after the update."""
    with _undone(agent, parts):
        try:
            agent.actor.q_values(observation)
            agent.try_update()
        except (TypeError, AttributeError, NameError) as error:
            raise BadInput(
                f"The first update would fail: {type(error).__name__}: {error}"
            ) from error
        except Exception as error:
            if isinstance(error, BadInput) or is_out_of_memory(error):
                raise
            return []  # the made-up data may be its cause; if not, the real data will show it
        return [t.cpu().numpy().copy() for t in agent.learner.online.state_dict().values()]


@contextmanager
def _undone(agent: DeepAgent, parts: Parts) -> Iterator[None]:
    state, own, rng = agent.state_dict(), parts.state_dict(), random_state(agent.device)
    try:
        with aside(0):
            yield
    finally:
        agent.load_state_dict(state)
        own.pop("exploration", None)  # it is not called
        parts.load_state_dict(own, undo=True)
        set_random_state(rng, agent.device)


def _check_host_memory(agent: DeepAgent, observation: np.ndarray) -> None:
    two, four = (_saved_bytes(agent.learner.online, observation, count) for count in (2, 4))
    needed, available = (four - two) / 2 * agent.settings.batch_size, machine.usable_memory()
    if needed > available:
        raise BadInput(
            f"An update needs at least {size(needed)}, and this process may use {size(available)}. "
            + ADVICE
        )


def _saved_bytes(network: QNetwork, observation: np.ndarray, count: int) -> int:
    """What a pass over so many observations keeps for its gradient."""
    saved: dict[int, Tensor] = {}

    def keep(tensor: Tensor) -> Tensor:
        saved[tensor.untyped_storage().data_ptr()] = kept = tensor.detach()
        return kept

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        network(upload_observation(observation.repeat(count, 0), HOST))
    return sum(tensor.untyped_storage().nbytes() for tensor in saved.values())
