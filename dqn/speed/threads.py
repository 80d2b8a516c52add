"""How many threads are worth waking for a network. A fixed rule, so that runs repeat."""

from itertools import pairwise

import torch

from dqn.layout import Layout
from dqn.networks.torsos import hidden_widths, network_name
from dqn.settings import Agent

PRODUCTS_PER_THREAD = 2**21  # in an MLP's pass; fewer do not pay for waking a thread
FEW_PIXELS = 2**19  # in a batch of the 2013 network; a second thread only hinders the emulators


def useful_threads(settings: Agent, layout: Layout, device: torch.device, cores: int) -> int:
    name = network_name(settings, layout)
    if name == "mlp":
        widths = [layout.numbers, *hidden_widths(settings, layout), layout.actions]
        products = settings.batch_size * sum(a * b for a, b in pairwise(widths))
        return min(cores, max(1, products // PRODUCTS_PER_THREAD))
    small = name == "dqn2013" and settings.batch_size * layout.numbers < FEW_PIXELS
    return 1 if small and device.type == "cpu" else cores
