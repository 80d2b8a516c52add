"""Assembling a deep agent from a configuration."""

import gc
import logging
import math
from contextlib import ExitStack
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from dqn import machine
from dqn.agent.learner import Learner
from dqn.config.user_code import UserCode
from dqn.device import choose_bfloat16, choose_device
from dqn.envs.gym import GymEnvs
from dqn.envs.vector import VectorEnv
from dqn.errors import BadInput
from dqn.layout import Layout
from dqn.loops.replay import Trainer
from dqn.networks.torsos import hidden_width, network_name
from dqn.replay.buffer import ReplayBuffer, Ring
from dqn.replay.priorities import Priorities
from dqn.replay.stores import FrameStore, LZ4Store, RawStore, compress
from dqn.settings import LOSSES, TARGETS, Agent, Config
from dqn.speed.capture import Recorder, record_cuda_graph
from dqn.speed.tape import record_tape
from dqn.training import networks
from dqn.training.base import Episode, Training
from dqn.training.environments import make_envs
from dqn.training.policy import Policy, read_weights

if TYPE_CHECKING:
    from tabular.truth import Truth

logger = logging.getLogger(__name__)

SLOT_BYTES = 26  # a slot's action, reward, flags, successor and priority
BLOCK_BYTES = 120  # Python's own memory for one compressed frame
GPU_SHARE = 0.75  # of a GPU's memory that raw frames may take
PRODUCTS_PER_THREAD = 2**21  # in an MLP's pass; fewer do not pay for waking a thread
FEW_PIXELS = 2**19  # in a batch of the 2013 network; a second thread only hinders the emulators
MOST_STATES_COMPARED = 10_000


class DeepTraining(Training):
    def __init__(self, config: Config, code: UserCode, cleanup: ExitStack) -> None:
        self.config, settings = config, config.agent
        device = choose_device(config.device)
        if device.type == "cuda":
            gc.collect()  # an earlier run of this process may still hold its replay
        env_seed, exploration_seed = np.random.SeedSequence(config.seed).spawn(2)
        cores = machine.cores_for(config.threads)
        envs = make_envs(config, code, config.num_envs, env_seed, cores)
        cleanup.callback(envs.close)

        name = network_name(settings, envs.layout)
        threads = cores
        if config.threads == "auto":
            threads = _useful_threads(settings, envs.layout, device, cores)
        cleanup.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(threads)
        if device.type == "cuda":
            cleanup.enter_context(torch.cuda.device(device))
            cleanup.enter_context(torch.backends.cudnn.flags(enabled=True, deterministic=True))
        torch.manual_seed(config.seed)
        bfloat16 = choose_bfloat16(config.precision, name, device)
        network = networks.make_network(settings, envs.layout, code, True, bfloat16).to(device)
        learner = Learner(network, settings, code.find("agent.target", settings.target))

        try:
            envs.reset()
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            raise BadInput(f"env={config.env} cannot be reset: {cause}") from error
        self.replay = make_replay(settings, envs, device)
        record = _recorder(config, name, device)
        self.trainer = Trainer(envs, learner, self.replay, settings, exploration_seed, record)
        self.policy.describe_spaces()  # refuses now what could not be saved later
        kernels = torch.backends.cpu.get_cpu_capability()
        self.machine = {
            "device": str(device),
            "hardware": torch.cuda.get_device_name(device)
            if device.type == "cuda"
            else f"{machine.processor()} ({kernels})",
            "precision": "bfloat16" if bfloat16 else "float32",
            "threads": threads,
            "replay_device": str(self.replay.device),
        }

    @property
    def steps(self) -> int:
        return self.trainer.steps

    @property
    def updates(self) -> int:
        return self.trainer.updates

    def advance(self, until: int) -> list[Episode]:
        finished = self.trainer.step()
        return [Episode(self.steps, episode.score, episode.length) for episode in finished]

    def metrics(self) -> dict[str, float]:
        metrics = self.trainer.metrics()
        if self._truth is not None:
            states = np.arange(self._truth.mdp.states)[:, None]
            figures = self._truth.compare(networks.q_values(self.trainer.learner.online, states))
            metrics |= {f"truth/{name}": value for name, value in figures.items()}
        return metrics

    @cached_property
    def _truth(self) -> "Truth | None":
        envs, settings = self.trainer.envs, self.config.agent
        if not isinstance(envs, GymEnvs) or not 0 < envs.layout.states <= MOST_STATES_COMPARED:
            return None
        import tabular

        mdp = None if settings.clip_rewards else tabular.model_of(envs.envs[0])
        return None if mdp is None else tabular.Truth(mdp, settings.gamma)

    @property
    def policy(self) -> Policy:
        envs, q_values = self.trainer.envs, partial(networks.q_values, self.trainer.learner.online)
        return Policy(self.config, envs.observation_space, envs.action_space, q_values)

    def weights(self) -> dict[str, np.ndarray]:
        return networks.weights_of(self.trainer.learner.online)

    def state_dict(self) -> dict[str, Any]:
        return self.trainer.state_dict()

    def begin(self, state: dict[str, Any] | None) -> bool:
        if state is not None:
            return self.trainer.load_state_dict(state)
        if source := self.config.agent.warm_start:
            weights = read_weights(Path(source).expanduser())[0]
            network, settings = self.trainer.learner.online, self.config.agent
            networks.set_weights(network, weights, f"agent.warm_start={source}")
            if settings.head == "c51" and settings.v_min != "auto":
                low, high = weights["head.support"][[0, -1]]
                if not np.allclose([low, high], [settings.v_min, settings.v_max]):
                    raise BadInput(
                        f"agent.warm_start={source} has atoms from {low:g} to {high:g}, and its "
                        "weights mean nothing on others. Set agent.v_min and agent.v_max to those."
                    )
            self.trainer.learner.sync_target()
        return True


def _useful_threads(settings: Agent, layout: Layout, device: torch.device, cores: int) -> int:
    name, width = network_name(settings, layout), hidden_width(settings, layout)
    inputs = layout.states or math.prod(layout.shape)
    if name == "mlp":
        products = settings.batch_size * width * (width + inputs)
        return min(cores, max(1, products // PRODUCTS_PER_THREAD))
    small = name == "dqn2013" and settings.batch_size * inputs < FEW_PIXELS
    return 1 if small and device.type == "cpu" else cores


def _recorder(config: Config, network: str, device: torch.device) -> Recorder | None:
    if not config.capture:
        return None
    if device.type == "cuda":
        return record_cuda_graph
    # Convolutions are bound by arithmetic, and users' functions are free to do more than compute.
    built_in = config.agent.loss in LOSSES and config.agent.target in TARGETS
    return record_tape if network == "mlp" and built_in else None


def make_replay(settings: Agent, envs: VectorEnv, device: torch.device) -> ReplayBuffer:
    ring, store = _make_store(settings, envs, device)
    priorities = None
    if settings.replay.prioritized:
        priorities = Priorities(ring.size, settings.replay.alpha, store.device)
    return ReplayBuffer(ring, envs.layout, store, settings.gamma, settings.horizon, priorities)


def _make_store(settings: Agent, envs: VectorEnv, device: torch.device) -> tuple[Ring, FrameStore]:
    layout, capacity, choice = envs.layout, settings.replay.capacity, settings.replay.store
    frames = torch.from_numpy(envs.observation[:, -layout.frame_shape[0] :])
    ring = Ring(capacity, envs.count, envs.shortest_time_limit)
    raw = ring.blank * frames[0].nbytes + ring.size * SLOT_BYTES
    if device.type == "cuda" and choice != "lz4":
        room = GPU_SHARE * torch.cuda.get_device_properties(device).total_memory
        if choice == "raw" or raw <= room:
            _require(raw, room, capacity, "this GPU has room for")
            try:
                return ring, RawStore(ring.blank + 1, layout, device)
            except torch.OutOfMemoryError:
                logger.warning("The GPU's memory is taken, so the replay stays in host memory.")
    elif choice == "raw" or (choice == "auto" and layout.kind != "image"):
        _require(raw, machine.usable_memory(), capacity, "this process may use")
        return ring, RawStore(ring.blank + 1, layout, device)
    block = sum(map(len, compress(frames))) / len(frames) + BLOCK_BYTES + SLOT_BYTES
    _require(capacity * block, machine.usable_memory(), capacity, "this process may use")
    return ring, LZ4Store(layout)


def _require(needed: float, available: float, capacity: int, whose: str) -> None:
    if needed > available:
        raise BadInput(
            f"agent.replay.capacity={capacity} needs about {needed / 1e9:,.1f} GB, and {whose} "
            f"{available / 1e9:,.1f} GB. Use less than {int(capacity * available / needed):,}."
        )
