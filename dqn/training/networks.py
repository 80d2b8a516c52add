"""Making a configuration's network, and moving its weights to and from arrays."""

from functools import partial

import numpy as np
import torch

from dqn.agent.network import QNetwork
from dqn.config.user_code import UserCode
from dqn.device import choose_device, upload
from dqn.errors import BadInput
from dqn.layout import Layout
from dqn.loops.evaluation import QValues
from dqn.settings import Agent

MOST_STATES = 100_000  # a one-hot input is this wide
CHUNK = 256  # observations in a forward pass, so that a large batch needs little memory


def make_network(
    settings: Agent, layout: Layout, code: UserCode, training: bool = False, bfloat16: bool = False
) -> QNetwork:
    if layout.states > MOST_STATES:
        raise BadInput(
            f"A one-hot input of {layout.states:,} states is past the limit of {MOST_STATES:,}. "
            "Use a tabular agent, or describe the state by a vector."
        )
    torso = code.find("agent.network", settings.network)
    loss = code.find("agent.loss", settings.loss) if training else None
    try:
        return QNetwork(settings, layout, bfloat16, torso, loss)
    except BadInput:
        raise
    except Exception as error:
        raise BadInput(
            f"agent.network={settings.network} cannot be built for observations of shape "
            f"{layout.shape}: {type(error).__name__}: {error}"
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
    batch = upload(observations, network.hidden.weight.device)
    if len(batch) <= CHUNK:
        return network.q_values(batch).cpu().numpy()
    return torch.cat([network.q_values(part) for part in batch.split(CHUNK)]).cpu().numpy()


def load_q_values(
    settings: Agent, layout: Layout, code: UserCode, weights: dict[str, np.ndarray], device: str
) -> QValues:
    with torch.random.fork_rng(devices=[]):  # loading leaves the caller's random stream alone
        network = make_network(settings, layout, code)
    set_weights(network, weights, "policy.safetensors")
    return partial(q_values, network.to(choose_device(device)))
