"""Choosing a device, and moving data to it."""

import logging
import os
import shutil
import subprocess
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from dqn.batch import Observation
from dqn.errors import BadInput

logger = logging.getLogger(__name__)

HOST = torch.device("cpu")
# The oldest drivers for PyTorch's builds with CUDA 12 and 13, and the cards that each build knows.
OLDEST_DRIVER, CUDA_13_DRIVER = 525, 580
CUDA_12_6_CARDS, CUDA_13_CARDS = (5.0, 9.0), (7.5, 12.1)


def choose_device(name: str) -> torch.device:
    """`auto` falls back on the CPU, and says why if the machine has an NVIDIA card."""
    if name == "cpu":
        return torch.device("cpu")
    found = torch.cuda.device_count() if torch.cuda.is_available() else 0
    index = int(name.partition(":")[2] or 0)
    if index < found:
        device = torch.device("cuda", index)
        if (problem := _why_no_kernel_runs(device)) is None:
            return device
    else:
        problem = None if found else _why_no_card_is_seen()
    if name != "auto":
        problem = problem or f"PyTorch finds {found} CUDA devices."
        raise BadInput(f"device={name} cannot be used; device=cpu can. {problem}")
    if problem:
        logger.warning("Training on the CPU. %s", problem)
    return torch.device("cpu")


def _why_no_kernel_runs(device: torch.device) -> str | None:
    try:
        torch.ones(1, device=device).item()
    except RuntimeError as error:
        if "no kernel image" not in str(error):
            cause = str(error).partition("\n")[0]
            raise BadInput(f"{device} cannot be used: {cause}. Or use device=cpu.") from None
        major, minor = torch.cuda.get_device_capability(device)
        advice = _install_advice(major + minor / 10, driver=CUDA_13_DRIVER)
        card = torch.cuda.get_device_name(device)
        return f"PyTorch {torch.__version__} has no kernels for the {card}. {advice}"
    return None


def _why_no_card_is_seen() -> str | None:
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not (card := _ask_driver("name")):
        return None
    driver = int(_ask_driver("driver_version").partition(".")[0] or 0)
    advice = _install_advice(float(_ask_driver("compute_cap") or 0), driver)
    return f"PyTorch {torch.__version__} cannot use this machine's {card}. {advice}"


def _ask_driver(field: str) -> str:
    """About the first card. Nothing, without a card or where an old driver lacks the field."""
    if not (program := shutil.which("nvidia-smi")):
        return ""
    query = [program, f"--query-gpu={field}", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True)
    return "" if answer.returncode else answer.stdout.partition("\n")[0].strip()


def _install_advice(capability: float, driver: int) -> str:
    needed = CUDA_13_DRIVER if capability > CUDA_12_6_CARDS[1] else OLDEST_DRIVER
    if driver < needed:
        return f"Update the NVIDIA driver from version {driver} to {needed} or later."
    if not CUDA_12_6_CARDS[0] <= capability <= CUDA_13_CARDS[1]:
        return "See https://pytorch.org/get-started/locally for a build that supports it."
    build = "cu130" if capability >= CUDA_13_CARDS[0] and driver >= CUDA_13_DRIVER else "cu126"
    return (
        "Install a build that supports it: pip install --force-reinstall "
        f"torch=={torch.__version__.partition('+')[0]} "
        f"--index-url https://download.pytorch.org/whl/{build}"
    )


def is_out_of_memory(error: BaseException) -> bool:
    """On a CPU, and in CUDA's libraries, only the text tells."""
    signs = ("DefaultCPUAllocator", "out of memory", "ALLOC_FAILED")
    has_sign = isinstance(error, RuntimeError) and any(sign in str(error) for sign in signs)
    return has_sign or isinstance(error, MemoryError | torch.OutOfMemoryError)


def choose_bfloat16(
    precision: str, network: str, device: torch.device, is_wide: bool = False
) -> bool:
    """A fixed rule, never a timing, so that one machine always gives the same run.

    `is_wide` is for an MLP whose products take longer than its casts.
    """
    if precision != "auto":
        return precision == "bfloat16"
    if device.type == "cuda":  # smaller networks are bound by kernel launches, which casts add to
        return network == "impala" and torch.cuda.get_device_capability(device) >= (8, 0)
    convolutional = network in ("nature", "dqn2013", "efficient", "impala", "grid")
    return (convolutional or is_wide) and torch.cpu._is_avx512_bf16_supported()


def upload(data: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """Through pinned memory, so that the host does not wait for the device's queue to drain."""
    tensor = torch.from_numpy(data) if isinstance(data, np.ndarray) else data
    if tensor.device == device:
        return tensor
    if device.type == "cuda" and not tensor.is_cuda:
        return tensor.contiguous().pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def row_writer(tensor: Tensor) -> Callable[[slice, np.ndarray], None]:
    """A function for `tensor[rows] = values`. For a few rows on the host, NumPy is quicker."""

    def write(rows: slice, values: np.ndarray) -> None:
        tensor[rows] = upload(np.ascontiguousarray(values), tensor.device)

    return tensor.numpy().__setitem__ if tensor.is_cpu else write


def upload_observation(batch: np.ndarray, device: torch.device) -> Observation:
    if batch.dtype.names is None:
        return upload(batch, device)
    return {name: upload(batch[name].copy(), device) for name in batch.dtype.names}


def random_state(device: torch.device) -> Tensor:
    return torch.cuda.get_rng_state(device) if device.type == "cuda" else torch.get_rng_state()


def set_random_state(state: Tensor, device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.set_rng_state(state, device)
    else:
        torch.set_rng_state(state)
