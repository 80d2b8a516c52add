"""Where the replay lies: raw on the device, raw on the host, or compressed on the host."""

import os
from typing import NamedTuple

import torch

from dqn import machine
from dqn.device import HOST
from dqn.envs.vector import VectorEnv
from dqn.errors import BadInput
from dqn.replay.buffer import ReplayBuffer, Ring
from dqn.replay.priorities import Priorities
from dqn.replay.stores import FrameStore, LZ4Store, RawStore, compress
from dqn.settings import Agent

SLOT_BYTES = 26  # a slot's action, reward, flags, successor and priority
BLOCK_BYTES = 120  # Python's own memory for one compressed frame
SMALL_FRAME_BYTES = 2**11  # a smaller image gains less by compression than it costs
MOST_RAW_BYTES = 4 * 10**8  # a smaller replay is not compressed, so that sampling is quicker
MOST_RAW_SHARE = 1 / 16  # of the memory, likewise
GPU_RESERVE = 2 * 10**9  # bytes left for updates, graphs and evaluation


class Placement(NamedTuple):
    device: torch.device
    compressed: frozenset[str]  # these parts of the observation
    bytes: float  # when full
    reason: str = ""  # why a GPU's replay is on the host

    def __str__(self) -> str:
        where = "in host memory" if self.device == HOST else "on the GPU"
        form = "compressed" if self.compressed else "raw"
        because = f", because {self.reason}" if self.reason else ""
        return f"{where}, {form}, about {size(self.bytes)} when full{because}"


def size(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.1f} MB"


def gpu_room(device: torch.device) -> float:
    """Runs that a sweep puts on one GPU each keep to an equal share, whichever starts first."""
    torch.cuda.empty_cache()
    free, total = torch.cuda.mem_get_info(device)
    sharers = os.environ.get(machine.GPU_SHARERS_VARIABLE, "")
    share = total / max(int(sharers), 1) if sharers.isdigit() else total
    return min(free, share) - GPU_RESERVE


def place_replay(
    settings: Agent, envs: VectorEnv, device: torch.device, host_because: str = ""
) -> Placement:
    """`host_because` gives a reason to keep an automatic store off the GPU."""
    layout, ring = envs.layout, _ring(settings, envs)
    choice = "raw" if settings.rollout_steps else settings.replay.store
    named = layout.named(envs.observation)
    frames = {name: part.newest_frame(named[name]) for name, part in layout.parts.items()}
    raw = ring.first_slots * sum(f[0].nbytes for f in frames.values()) + ring.size * SLOT_BYTES
    reason = ""
    if device.type == "cuda" and choice != "lz4":
        room = max(gpu_room(device), 0)
        if choice == "raw":
            _require(raw, room, settings, "the GPU has room for")
        if choice == "raw" or (raw <= room and not host_because):
            return Placement(device, frozenset(), raw)
        reason = host_because or f"it needs {size(raw)} on the GPU, which has room for {size(room)}"
    most_raw = min(MOST_RAW_BYTES, MOST_RAW_SHARE * machine.usable_memory())
    is_large = choice == "auto" and raw > most_raw
    compressed = frozenset(
        name
        for name, part in layout.parts.items()
        if choice == "lz4"
        or (is_large and part.kind == "image" and frames[name][0].nbytes > SMALL_FRAME_BYTES)
    )
    needed: float = raw
    for name in compressed:
        block = sum(map(len, compress(frames[name]))) / envs.count + BLOCK_BYTES
        needed += ring.capacity * block - ring.first_slots * frames[name][0].nbytes
    _require(needed, machine.usable_memory(), settings, "this process may use")
    return Placement(HOST, compressed, needed, reason)


def make_replay(settings: Agent, envs: VectorEnv, placement: Placement) -> ReplayBuffer:
    ring, layout = _ring(settings, envs), envs.layout
    stores: dict[str, FrameStore] = {
        name: LZ4Store(part)
        if name in placement.compressed
        else RawStore(ring.first_slots, part, placement.device)
        for name, part in layout.parts.items()
    }
    priorities = None
    if settings.replay.prioritized:
        priorities = Priorities(ring.size, settings.replay.alpha, placement.device)
    returns = settings.gamma, settings.horizon
    return ReplayBuffer(ring, layout, stores, *returns, priorities, settings.cuts_returns)


def _ring(settings: Agent, envs: VectorEnv) -> Ring:
    """Beside a rollout lie the older frames of its first stacks, and the observation after it."""
    rollout = (settings.rollout_steps + envs.layout.stack) * envs.count
    return Ring(settings.replay.capacity or rollout, envs.count)


def _require(needed: float, available: float, settings: Agent, whose: str) -> None:
    if needed > available:
        key = "rollout_steps" if settings.rollout_steps else "replay.capacity"
        value = settings.replay.capacity or settings.rollout_steps
        raise BadInput(
            f"agent.{key}={value} needs about {size(needed)}, and {whose} "
            f"{size(available)}. Use less than {int(value * available / needed):,}."
        )
