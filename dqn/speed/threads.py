"""How many threads are worth waking for a network. A fixed rule, so that runs repeat."""

from itertools import pairwise

import torch

from dqn.agent.base import DeepAgent
from dqn.agent.replay_agent import ReplayAgent
from dqn.layout import Layout
from dqn.networks.torsos import CONVOLUTIONS, hidden_widths, network_name
from dqn.settings import Agent
from dqn.speed import large_layers

PRODUCTS_PER_THREAD = 2**21  # in an MLP's pass; fewer do not pay for waking a thread
BFLOAT16_GAIN = 4  # how much faster its matrix products are than float32's
FEW_PIXELS = 2**19  # in a batch of the 2013 network; a second thread only hinders the emulators
MOST_NUMBERS_IN_LANES = 2**22  # in a batch's observations; threads share larger kernels well
MOST_WEIGHTS_IN_LANES = 2**23  # more may not fit on a tape
EMULATOR_SECONDS = 1.6e-4  # what a step of Atari takes from the second lane's core


def useful_threads(
    settings: Agent, layout: Layout, device: torch.device, cores: int, bfloat16: bool
) -> int:
    name = network_name(settings, layout)
    if name == "mlp":
        widths = [layout.numbers, *hidden_widths(settings, layout), layout.actions]
        products = settings.batch_size * sum(a * b for a, b in pairwise(widths))
        return min(
            cores, max(1, products // (BFLOAT16_GAIN if bfloat16 else 1) // PRODUCTS_PER_THREAD)
        )
    small = name == "dqn2013" and settings.batch_size * layout.numbers < FEW_PIXELS
    return 1 if small and device.type == "cpu" else cores


def gains_from_lanes(agent: DeepAgent) -> bool:
    """Whether two threads should run kernels side by side, and not share each kernel."""
    settings, network = agent.settings, agent.learner.online
    # IQN, and noisy layers without the shortcut for large layers, need more memory than a tape has.
    return (
        isinstance(agent, ReplayAgent)
        and network_name(settings, network.layout) in CONVOLUTIONS
        and settings.head != "iqn"
        and (not settings.noisy or bool(large_layers.layers_of(network)))
        and settings.batch_size * network.layout.numbers <= MOST_NUMBERS_IN_LANES
        and sum(weight.numel() for weight in network.parameters()) <= MOST_WEIGHTS_IN_LANES
    )


def emulators_delay(agent: ReplayAgent, cores: int) -> float:
    """How long the second lane waits for a core in a group of updates, if none is spare."""
    each, steps = torch.get_num_threads(), agent.largest_group * (agent.settings.train_every or 0)
    return 0 if cores > 2 * each else EMULATOR_SECONDS * min(steps, agent.replay.ring.envs) / each
