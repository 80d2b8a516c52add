"""Making a configuration's network, and moving its weights to and from arrays."""

from functools import partial

import numpy as np
import torch
from torch import nn
from torch.nn.modules.module import register_module_parameter_registration_hook

from dqn import machine
from dqn.agent.exploration import QValues
from dqn.agent.network import QNetwork
from dqn.config.parts import make_part
from dqn.config.user_code import UserCode
from dqn.device import choose_device, is_out_of_memory, upload_observation
from dqn.errors import BadInput
from dqn.layout import Layout
from dqn.settings import Agent

MOST_STATES = 100_000  # a one-hot input is this wide
COPIES = 12  # two networks, gradients and two moments, and those again while they are saved
CHUNK = 256  # observations in a forward pass, so that a large batch needs little memory


def make_network(
    settings: Agent, layout: Layout, code: UserCode, bfloat16: bool = False, copies: int = COPIES
) -> QNetwork:
    """`copies` of its weights must fit into the host's memory."""
    if (states := layout.main.states * layout.stack) > MOST_STATES:
        raise BadInput(
            f"A one-hot input of {states:,} states is past the limit of {MOST_STATES:,}. "
            "Use a tabular agent, or describe the state by a vector."
        )
    torso, available, weights = make_part("network", settings, code), machine.usable_memory(), 0
    too_large = BadInput(
        f"This network is too large for the {available / 1e9:,.1f} GB that this process may use. "
        "Lower agent.hidden, or choose a smaller agent.network."
    )

    def count(module: nn.Module, name: str, parameter: nn.Parameter | None) -> None:
        nonlocal weights  # a layer's memory is not touched until its first values are drawn
        weights += 0 if parameter is None or nn.parameter.is_lazy(parameter) else parameter.nbytes
        if copies * weights > available:
            raise too_large

    try:
        with register_module_parameter_registration_hook(count):
            return QNetwork(settings, layout, bfloat16, torso)
    except BadInput:
        raise
    except Exception as error:
        if is_out_of_memory(error):
            raise too_large from None
        raise BadInput(
            f"agent.network={settings.network} cannot be built for observations of shape "
            f"{layout.main.shape}: {type(error).__name__}: {error}"
        ) from error


def weights_of(network: QNetwork) -> dict[str, np.ndarray]:
    return {name: tensor.cpu().numpy() for name, tensor in network.state_dict().items()}


def set_weights(network: QNetwork, weights: dict[str, np.ndarray], source: str) -> None:
    needed = {name: tuple(tensor.shape) for name, tensor in network.state_dict().items()}
    given = {name: array.shape for name, array in weights.items()}
    for name in needed | given:
        if needed.get(name) != given.get(name):
            raise BadInput(
                f"The weights of {source} do not fit this network: {name} is "
                f"{given.get(name, 'absent')} there and {needed.get(name, 'absent')} here."
            )
    network.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})


def q_values(network: QNetwork, observations: np.ndarray) -> np.ndarray:
    device, starts = network.hidden.weight.device, range(0, len(observations), CHUNK)
    chunks = (upload_observation(observations[start : start + CHUNK], device) for start in starts)
    return np.concatenate([network.q_values(chunk).cpu().numpy() for chunk in chunks])


def load_q_values(
    settings: Agent, layout: Layout, code: UserCode, weights: dict[str, np.ndarray], device: str
) -> QValues:
    with torch.random.fork_rng(devices=[]):  # loading leaves the caller's random stream alone
        network = make_network(settings, layout, code, copies=2)
    set_weights(network, weights, "policy.safetensors")
    return partial(q_values, network.to(choose_device(device)))
