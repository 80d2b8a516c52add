"""Putting the shortcuts that apply to an agent in place of its plain methods."""

from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial

import torch
from torch import Tensor

from dqn.agent.replay_agent import ReplayAgent
from dqn.agent.rollout_agent import RolloutAgent
from dqn.batch import Batch
from dqn.replay.stores import RawStore
from dqn.speed import (
    convolution_gradients,
    cuda_graphs,
    large_layers,
    shared_target_pass,
    sparse_convolutions,
    taken_actions,
)
from dqn.speed.capture import Captured, Recorder, Recording
from dqn.speed.shortcut import Shortcut
from dqn.speed.threads import emulators_delay, gains_from_lanes

IN_UPDATE = ("network", "loss", "target", "auxiliary")


class Shortcuts:
    """`own` names the parts that are users' code, and `opaque` those not marked as capturable.

    `own_state` is the tensors of those parts. With two or more `cores`, PyTorch's number of threads
    may be halved, for two lanes. `has_emulators` is true on Atari, whose emulators need a core too.
    """

    def __init__(
        self,
        agent: ReplayAgent | RolloutAgent,
        own: Collection[str] = (),
        opaque: Collection[str] = (),
        own_state: Collection[Tensor] = (),
        record: Recorder | None = None,
        cores: int = 1,
        has_emulators: bool = False,
    ) -> None:
        self._agent = agent
        self.installed: list[Shortcut] = []
        self.recordings: dict[int, Captured] = {}  # of the update, by its group or batch size
        self._usual: list[Captured] = []
        self._large: list[large_layers.LargeLayers] = []
        # A recording would freeze whatever users' code does in Python, such as counting its calls.
        self._unrecordable = [part for part in IN_UPDATE if part in opaque]
        self._threads, self.has_two_lanes = torch.get_num_threads(), False
        record = record or self._choose_recorder(own, cores)
        if agent.device.type == "cpu" and "network" not in own:
            self._add_convolution_gradients()
        if not {"network", "target", "auxiliary"} & {*own}:  # all that calls a network is ours
            self._add_for_built_in_parts()
        if record is not None and "network" not in opaque:
            acting = self._capture("acting", agent.actor.forward, [], record)
            self._replace(agent.actor, "forward", acting)
        if record is not None and not self._unrecordable:
            state = [*agent.tensors().values(), *own_state]
            if isinstance(agent, ReplayAgent):
                if self.has_two_lanes and has_emulators:
                    record = partial(record, delay=emulators_delay(agent, cores))  # type: ignore[call-arg]
                self._record_groups(agent, record, state)
            else:
                self._record_rollouts(agent, record, state)
        self._parts = dict(vars(agent.learner))

    def check_again(self) -> None:
        for shortcut in self.installed:
            shortcut.check_again()

    def in_use(self) -> list[str]:
        names = list(dict.fromkeys(s.name for s in self.installed if s.active))
        return [*names, "two lanes"] if self.has_two_lanes else names

    def why_no_graphs(self) -> str | None:
        """None if the usual update is replayed from a recording."""
        if self._unrecordable:
            return f"agent.{self._unrecordable[0]} is your own code, and is not marked capturable"
        is_recorded = self._usual and all(recording.active for recording in self._usual)
        return None if is_recorded else "the update could not be recorded"

    @staticmethod
    def _replace(owner: object, method: str, shortcut: Callable[..., object]) -> None:
        setattr(owner, method, shortcut)

    def _choose_recorder(self, own: Collection[str], cores: int) -> Recorder | None:
        """None where nothing can be recorded, or where sparse convolutions are added instead."""
        agent = self._agent
        if agent.device.type == "cuda":
            return cuda_graphs.record_cuda_graph
        if "network" in own:
            return None
        record = None
        with suppress(ImportError, AttributeError):  # they rest on private parts of PyTorch
            from dqn.speed.lanes import SecondLane
            from dqn.speed.tape import record_tape

            record = record_tape
        if record and cores > 1 and not self._unrecordable and gains_from_lanes(agent):
            self.has_two_lanes = True
            torch.set_num_threads(max(1, self._threads // 2))
            return partial(record, second_lane=SecondLane())
        # Their products are MKL's, so they lose to plain convolutions where oneDNN is much faster.
        if not large_layers.prefers_onednn():
            self._add_sparse_convolutions()
        return None if self.installed else record  # their work varies from call to call

    def _add_for_built_in_parts(self) -> None:
        agent, learner = self._agent, self._agent.learner
        if agent.device.type == "cpu":
            self._add_large_layers()
        if agent.device.type == "cpu" and taken_actions.applies(agent.settings, learner.online):
            taken = taken_actions.TakenActions(learner)
            self._replace(learner, "update", taken.update)
            self.installed.append(taken)
        # With two lanes, separate target passes run beside the updates, and a shared one could not.
        if (
            isinstance(agent, ReplayAgent)
            and shared_target_pass.applies(agent)
            and not self.has_two_lanes
        ):
            shared = shared_target_pass.SharedTargetPass(agent)
            self._replace(agent, "update_in_turn", shared.update_in_turn)
            self._replace(learner.target, "forward", shared.forward)
            self.installed.append(shared)

    def _add_sparse_convolutions(self) -> None:
        learner = self._agent.learner
        for network in dict.fromkeys((learner.online, learner.target)):
            if sparse_convolutions.applies(network):
                sparse = sparse_convolutions.SparseConvolutions(network)
                self._replace(network, "features", sparse)
                self.installed.append(sparse)

    def _add_convolution_gradients(self) -> None:
        if layers := convolution_gradients.layers_of(self._agent.learner.online):
            gradients = convolution_gradients.ConvolutionGradients()
            for layer in layers:
                self._replace(layer, "convolve", partial(gradients.convolve, layer))
            self.installed.append(gradients)

    def _add_large_layers(self) -> None:
        learner = self._agent.learner
        for network in dict.fromkeys((learner.online, learner.target)):
            if layers := large_layers.layers_of(network):
                large = large_layers.LargeLayers(network)
                self._replace(network, "forward", large.forward)
                for layer in layers:
                    self._replace(layer, "forward", partial(large.layer_forward, layer))
                if network is learner.online:
                    # Both, since users may replace the optimiser, or call it themselves.
                    for owner, name in ((learner, "update"), (learner.optimizer, "step")):
                        method = partial(large.then_forget_casts, getattr(owner, name))
                        self._replace(owner, name, method)
                self.installed.append(large)
                self._large.append(large)

    def _record_groups(self, agent: ReplayAgent, record: Recorder, state: list[Tensor]) -> None:
        stores, update_in_turn = agent.replay.stores.values(), agent.update_in_turn
        # Frames that are compressed, or on another device, are sampled outside the recording.
        whole = all(isinstance(s, RawStore) and s.device == agent.device for s in stores)

        def update(count: int, batches: Batch) -> Tensor:
            return update_in_turn(batches, count)

        for count in range(1, agent.largest_group + 1):
            function = partial(agent.sample_and_update if whole else update, count)
            self.recordings[count] = self._capture("updates", function, state, record)
        self._usual = [self.recordings[agent.largest_group]]

        def recorded(count: int, *batches: Batch) -> Tensor:
            return self._call(self.recordings[count], *batches)

        if whole:
            self._replace(agent, "sample_and_update", recorded)
        else:
            self._replace(agent, "update_in_turn", lambda batch, count: recorded(count, batch))

    def _record_rollouts(self, agent: RolloutAgent, record: Recorder, state: list[Tensor]) -> None:
        returns = self._capture("returns", agent.returns, state, record)
        for size in agent.batch_sizes:
            self.recordings[size] = self._capture("updates", agent.update, state, record)
        self._usual = list(self.recordings.values())

        def recorded(slots: Tensor, returns: Tensor) -> Tensor:
            return self._call(self.recordings[len(slots)], slots, returns)

        self._replace(agent, "returns", partial(self._call, returns))
        self._replace(agent, "update", recorded)

    def _call(self, recording: Captured, *inputs: Tensor | Batch) -> Tensor:
        if recording.active and vars(self._agent.learner) != self._parts:
            recording.step_aside("a part of the learner has been replaced")
        result = recording(*inputs)
        self._forget_casts()
        if self.has_two_lanes and not recording.active:  # the plain code wants all threads
            self.has_two_lanes = False
            torch.set_num_threads(self._threads)
        return result

    def _forget_casts(self) -> None:
        for large in self._large:
            large.forget_casts()

    def _capture(
        self, what: str, function: Callable[..., Tensor], state: list[Tensor], record: Recorder
    ) -> Captured:
        replay, device = self._agent.replay, self._agent.device

        def version() -> object:  # a store that has grown lies at another address
            return replay.slots, cuda_graphs.generator_replacements

        def record_with_casts(call: Callable[[], Tensor]) -> Recording:
            self._forget_casts()  # or each replay would use the casts of today's weights
            try:
                return record(call)
            finally:
                self._forget_casts()

        learner, name = self._agent.learner, f"recorded {what}"
        networks = [learner.online] if what == "acting" else learner.networks
        weights = [weight for network in networks for weight in network.parameters()]
        captured = Captured(name, function, state, device, record_with_casts, version, weights)
        self.installed.append(captured)
        return captured
