"""Assembling a deep agent and its environments from a configuration."""

import gc
import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from dqn import machine
from dqn.agent.actor import Actor
from dqn.agent.exploration import QValues
from dqn.agent.learner import Learner
from dqn.agent.losses import choose_loss
from dqn.agent.replay_agent import ReplayAgent
from dqn.agent.rollout_agent import RolloutAgent
from dqn.config.parts import check_parts, own_parts
from dqn.config.user_code import UserCode
from dqn.device import (
    HOST,
    choose_bfloat16,
    choose_device,
    is_out_of_memory,
    random_state,
    set_random_state,
)
from dqn.envs.atari import AtariEnvs
from dqn.envs.gym import GymEnvs
from dqn.envs.info import InfoMeans
from dqn.errors import BadInput
from dqn.loops import interaction
from dqn.networks.torsos import is_wide_mlp, network_name
from dqn.randomness import aside, seed_globals
from dqn.settings import Config
from dqn.text import counted
from dqn.training import networks, numerics, rehearsal
from dqn.training.base import Episode, Training
from dqn.training.environments import make_envs
from dqn.training.parts import Parts
from dqn.training.placement import Placement, make_replay, place_replay
from dqn.training.policy import Policy, read_weights

try:
    from dqn.speed.shortcuts import Shortcuts
    from dqn.speed.threads import useful_threads

    HAS_SPEED = True
except ImportError:  # the plain path needs nothing of that package
    HAS_SPEED = False

if TYPE_CHECKING:
    from tabular.truth import Truth

logger = logging.getLogger(__name__)

MOST_STATES_COMPARED = 10_000
WATCHED_SECONDS = 3
SLOW_STEP_SECONDS = 2e-4  # for a quicker step, the messages to a worker cost more than they gain


class DeepTraining(Training):
    def __init__(
        self, config: Config, code: UserCode, cleanup: ExitStack, earlier: dict[str, Any]
    ) -> None:
        self.config, self._code = config, code
        check_parts(config, code)
        self.device = choose_device(config.device)
        env_seed, self._exploration_seed = np.random.SeedSequence(config.seed).spawn(2)
        cores = machine.cores_for(config.threads)
        self.envs = make_envs(
            config, code, config.num_envs, env_seed, cores, is_new_run=not earlier
        )
        cleanup.callback(self.envs.close)
        self._prepare_torch(cores, cleanup)
        try:
            if earlier:
                self.envs.preview()
            else:
                self.envs.reset()
        except BadInput:
            raise
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            raise BadInput(f"env={config.env} cannot be reset: {cause}") from error

        # Sampling draws from the generator of the replay's device, so a resume keeps its place.
        began_on_host = earlier.get("replay_device") == "cpu" and earlier.get("device") != "cpu"
        self._fit_into_memory("the run began with it there" if began_on_host else "")
        self._info = InfoMeans()
        self._advice_is_due = isinstance(self.envs, GymEnvs) and not config.env_workers
        self._watched: tuple[float, float, int] | None = None
        lanes = 2 if self.shortcuts and self.shortcuts.has_two_lanes else 1
        self.machine = {
            "device": str(self.device),
            "hardware": _hardware(self.device),
            "precision": "bfloat16" if self._bfloat16 else "tf32" if self._tf32 else "float32",
            "threads": torch.get_num_threads() * lanes,
            "replay_device": str(self._placement.device),
            "shortcuts": ", ".join(self.shortcuts.in_use() if self.shortcuts else []) or "none",
        }

    def _prepare_torch(self, cores: int, cleanup: ExitStack) -> None:
        config, device, layout = self.config, self.device, self.envs.layout
        name, is_wide = network_name(config.agent, layout), is_wide_mlp(config.agent, layout)
        self._bfloat16 = choose_bfloat16(config.precision, name, device, is_wide)
        if config.threads == "auto":
            cores = machine.torch_cores(cores)
        self._cores = cores
        if config.threads == "auto" and HAS_SPEED:
            cores = useful_threads(config.agent, layout, device, cores, self._bfloat16)
        numerics.set_threads(cores, cleanup)
        self._tf32: list[str] = []
        if device.type == "cuda":
            gc.collect()  # an earlier run of this process may still hold its replay
            cleanup.enter_context(torch.cuda.device(device))
            allowed = numerics.prepare_cuda(config.precision, cleanup)
            if torch.cuda.get_device_capability(device) >= (8, 0):  # older cards have no TF32
                self._tf32 = [kind for kind in allowed if (name, kind) != ("mlp", "convolutions")]
        if {*own_parts(config.agent)} - {"exploration"}:
            numerics.prefer_deterministic_kernels(cleanup)

    def _fit_into_memory(self, host_because: str) -> None:
        settings = self.config.agent
        placement = place_replay(settings, self.envs, self.device, host_because)
        try:
            return self._assemble(placement)
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
        can_move = placement.device != HOST and not settings.rollout_steps
        if not can_move or settings.replay.store != "auto":
            beside = ", or set agent.replay.store=auto" if can_move else ""
            raise BadInput(
                f"An update does not fit into the memory of {self.device}. "
                f"{rehearsal.ADVICE.removesuffix('.')}{beside}."
            )
        for name in ("agent", "replay", "shortcuts"):
            vars(self).pop(name, None)
        gc.collect()
        self._fit_into_memory("an update does not fit beside it on the GPU")

    def _assemble(self, placement: Placement) -> None:
        settings, self._placement = self.config.agent, placement
        seed_globals(self.config.seed)
        torch.manual_seed(self.config.seed)
        network = networks.make_network(settings, self.envs.layout, self._code, self._bfloat16)
        network.to(self.device)
        self._parts = parts = Parts(settings, self._code, network)
        loss = choose_loss(settings, parts.loss, network.normalizer)
        learner = Learner(network, settings, parts.target, loss, parts.auxiliary)
        actor = Actor(network, parts.exploration, np.random.default_rng(self._exploration_seed))
        self.replay = make_replay(settings, self.envs, placement)
        kind = RolloutAgent if settings.rollout_steps else ReplayAgent
        self.agent = kind(settings, actor, learner, self.replay)
        self.shortcuts = None
        if self.config.capture and HAS_SPEED:
            own = parts.own, parts.opaque, parts.tensors()
            is_atari = isinstance(self.envs, AtariEnvs)
            self.shortcuts = Shortcuts(self.agent, *own, cores=self._cores, has_emulators=is_atari)
        self.unrepeatable = rehearsal.rehearse(self.agent, parts, self.envs.observation)
        if self.shortcuts:
            self.shortcuts.check_again()

    def describe(self) -> str:
        facts = self.machine
        precision = "bfloat16" if self._bfloat16 else "float32"
        if self.device.type == "cuda":
            precision += f" with TF32 {' and '.join(self._tf32)}" if self._tf32 else " without TF32"
        if self.device.type != "cuda":
            why_not: str | None = "this is a CPU"
        elif self.shortcuts is None:
            why_not = "shortcuts are off"
        else:
            why_not = self.shortcuts.why_no_graphs()
        return (
            f"Device: {facts['device']}, {facts['hardware']}; {precision}; "
            f"{counted(facts['threads'], 'thread')}.\n"
            f"{'Rollout' if self.config.agent.rollout_steps else 'Replay'}: {self._placement}.\n"
            f"Shortcuts: {facts['shortcuts']}. "
            f"CUDA graphs: {f'no, because {why_not}' if why_not else 'yes'}."
        )

    @property
    def steps(self) -> int:
        return self.agent.steps

    @property
    def updates(self) -> int:
        return self.agent.updates

    def advance(self, until: int) -> list[Episode]:
        result, finished = interaction.step(self.agent, self.envs)
        if result.infos:
            self._info.add(result.infos, result.ended)
        if self._advice_is_due and self.updates:
            self._advise_workers()
        return [Episode(self.steps, episode.score, episode.length) for episode in finished]

    def _advise_workers(self) -> None:
        """Once, if the first seconds of learning were spent mostly in a slow environment."""
        now = (time.monotonic(), self.envs.seconds, self.steps)
        self._watched = self._watched or now
        seconds, waited, steps = (a - b for a, b in zip(now, self._watched, strict=True))
        if seconds > WATCHED_SECONDS:
            self._advice_is_due = False
            if waited > seconds / 2 and waited > SLOW_STEP_SECONDS * steps:
                logger.warning(
                    "%.0f%% of the time is spent in the environment. env_workers=%d would step its "
                    "copies at the same time, with the same results.",
                    100 * waited / seconds,
                    self.envs.count,
                )

    @contextmanager
    def making_room(self) -> Iterator[None]:
        """If only one copy can be open, ours is closed, and then replayed to where it was."""
        envs = self.envs
        if not (isinstance(envs, GymEnvs) and envs.interface.one_at_a_time):
            yield
            return
        state = envs.state_dict()
        envs.close()
        try:
            yield
        finally:
            with aside(0):
                envs.open(envs.interface)
                self._restore_envs(state)

    def _restore_envs(self, state: dict[str, Any]) -> bool:
        """False if an environment could not be replayed, and starts a new episode."""
        lost = self.envs.load_state_dict(state)
        if lost.any():
            self.agent.replay.cut_episodes(lost, self.envs.saved_observation(state))
        return not lost.any()

    def metrics(self) -> dict[str, float]:
        metrics = self.agent.metrics() | self._info.take()
        if self._truth is not None:
            states = np.arange(self._truth.mdp.states)[:, None]
            figures = self._truth.compare(self._q_values(states))
            metrics |= {f"truth/{name}": value for name, value in figures.items()}
        return metrics

    @cached_property
    def _truth(self) -> "Truth | None":
        envs, settings = self.envs, self.config.agent
        is_plain = not envs.layout.masked and envs.layout.stack == 1
        if not (isinstance(envs, GymEnvs) and envs.envs and is_plain):
            return None
        if not 0 < envs.layout.main.states <= MOST_STATES_COMPARED:
            return None
        import tabular

        mdp = None if settings.clip_rewards else tabular.model_of(envs.envs[0])
        return None if mdp is None else tabular.Truth(mdp, settings.gamma)

    @property
    def policy(self) -> Policy:
        return Policy(self.config, self.envs.interface, self._q_values)

    @property
    def _q_values(self) -> QValues:
        return partial(networks.q_values, self.agent.learner.average)

    def weights(self) -> dict[str, np.ndarray]:
        return networks.weights_of(self.agent.learner.average)

    def state_dict(self) -> dict[str, Any]:
        generators = {device.type: random_state(device).numpy() for device in (self.device, HOST)}
        others = {"envs": self.envs.state_dict(), "parts": self._parts.state_dict()}
        return (
            self.agent.state_dict()
            | others
            | {"torch_rng": generators, "info": self._info.state_dict()}
        )

    def begin(self, state: dict[str, Any] | None) -> bool:
        if state is None:
            if self.config.agent.warm_start:
                self._warm_start(self.config.agent.warm_start)
            return True
        self.agent.load_state_dict(state)
        self._parts.load_state_dict(state.get("parts", {}))
        for part, saved in state.get("parts", {}).items():
            if saved["unsaved"]:
                self.unrepeatable = (
                    f"the attribute {saved['unsaved'][0]} of agent.{part} could not be saved. Give "
                    "its class the methods state_dict and load_state_dict"
                )
        self._info.load_state_dict(state.get("info", []))
        replayed = self._restore_envs(state["envs"])
        for device in (self.device, HOST):
            if device.type in state["torch_rng"]:
                set_random_state(torch.from_numpy(state["torch_rng"][device.type]), device)
        return replayed

    def _warm_start(self, source: str) -> None:
        weights, settings = read_weights(Path(source).expanduser())[0], self.config.agent
        try:
            networks.set_weights(self.agent.learner.online, weights, f"agent.warm_start={source}")
        except BadInput as error:
            advice = "To take that run's settings too, train from its config.yaml."
            raise BadInput(f"{error} {advice}") from None
        if settings.head == "c51" and settings.v_min != "auto":
            low, high = weights["head.support"][[0, -1]]
            if not np.allclose([low, high], [settings.v_min, settings.v_max]):
                raise BadInput(
                    f"agent.warm_start={source} has atoms from {low:g} to {high:g}, and its "
                    "weights mean nothing on others. Set agent.v_min and agent.v_max to those."
                )
        self.agent.learner.sync_all()


def _hardware(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"{machine.processor()} ({torch.backends.cpu.get_cpu_capability()})"
