"""Choosing a device, and moving data to it."""

import numpy as np
import torch
from torch import Tensor

from dqn.errors import BadInput


def choose_device(name: str) -> torch.device:
    found = torch.cuda.device_count() if name != "cpu" and torch.cuda.is_available() else 0
    if name == "cpu" or (name == "auto" and not found):
        return torch.device("cpu")
    index = int(name.partition(":")[2] or 0)
    if index >= found:
        raise BadInput(f"device={name}: PyTorch finds {found} CUDA devices. Use device=cpu.")
    return torch.device("cuda", index)


def choose_bfloat16(precision: str, network: str, device: torch.device) -> bool:
    """A fixed rule, never a timing, so that one machine always gives the same run."""
    if precision != "auto":
        return precision == "bfloat16"
    if device.type == "cuda":  # smaller networks are bound by kernel launches, which casts add to
        return network == "impala" and torch.cuda.get_device_capability(device) >= (8, 0)
    convolutional = network in ("nature", "dqn2013", "efficient", "impala")
    return convolutional and torch.cpu._is_avx512_bf16_supported()


def upload(data: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """Through pinned memory, so that the host does not wait for the device's queue to drain."""
    tensor = torch.from_numpy(data) if isinstance(data, np.ndarray) else data
    if device.type == "cuda" and not tensor.is_cuda:
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def random_state(device: torch.device) -> Tensor:
    return torch.cuda.get_rng_state(device) if device.type == "cuda" else torch.get_rng_state()


def set_random_state(state: Tensor, device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.set_rng_state(state, device)
    else:
        torch.set_rng_state(state)
