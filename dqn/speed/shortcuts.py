"""Putting the shortcuts that apply to an agent in place of its plain methods."""

from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial

from torch import Tensor

from dqn.agent.replay_agent import ReplayAgent
from dqn.batch import Batch
from dqn.networks.torsos import network_name
from dqn.replay.stores import RawStore
from dqn.speed import cuda_graphs, large_layers, shared_target_pass, sparse_convolutions
from dqn.speed.capture import Captured, Recorder
from dqn.speed.shortcut import Shortcut

IN_UPDATE = ("network", "loss", "target", "auxiliary")


class Shortcuts:
    """`own` names the parts that are users' code, and `opaque` those not marked as capturable.

    `own_state` is the tensors of those parts.
    """

    def __init__(
        self,
        agent: ReplayAgent,
        own: Collection[str] = (),
        opaque: Collection[str] = (),
        own_state: Collection[Tensor] = (),
        record: Recorder | None = None,
    ) -> None:
        self._agent = agent
        self.installed: list[Shortcut] = []
        self.recordings: dict[int, Captured] = {}  # of the update, by the size of its group
        record = record or _recorder(agent)
        if record is None and "network" not in own:
            self._add_sparse_convolutions()
        is_built_in = not {"network", "target", "auxiliary"} & {*own}  # all that calls a network
        # A recording would miss the casts that are made only now and then.
        is_recast = record is not None and agent.learner.online.uses_bfloat16
        if agent.device.type == "cpu" and is_built_in and not is_recast:
            self._add_large_layers()
        if shared_target_pass.applies(agent) and is_built_in:
            shared = shared_target_pass.SharedTargetPass(agent)
            self._replace(agent, "update_in_turn", shared.update_in_turn)
            self._replace(agent.learner.target, "forward", shared.forward)
            self.installed.append(shared)
        # A recording would freeze whatever users' code does in Python, such as counting its calls.
        self._unrecordable = [part for part in IN_UPDATE if part in opaque]
        if record is not None and "network" not in opaque:
            acting = self._capture("acting", agent.actor.forward, [], record)
            self._replace(agent.actor, "forward", acting)
        if record is not None and not self._unrecordable:
            self._record_updates(record, [*agent.tensors().values(), *own_state])

    def check_again(self) -> None:
        for shortcut in self.installed:
            shortcut.check_again()

    def in_use(self) -> list[str]:
        return list(dict.fromkeys(s.name for s in self.installed if s.active))

    def why_no_graphs(self) -> str | None:
        """None if the usual update is replayed from a recording."""
        if self._unrecordable:
            return f"agent.{self._unrecordable[0]} is your own code, and is not marked capturable"
        usual = self.recordings.get(self._agent.largest_group)
        return None if usual and usual.active else "the update could not be recorded"

    @staticmethod
    def _replace(owner: object, method: str, shortcut: Callable[..., object]) -> None:
        setattr(owner, method, shortcut)

    def _add_sparse_convolutions(self) -> None:
        learner = self._agent.learner
        for network in dict.fromkeys((learner.online, learner.target)):
            if sparse_convolutions.applies(network):
                sparse = sparse_convolutions.SparseConvolutions(network)
                self._replace(network, "features", sparse)
                self.installed.append(sparse)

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

    def _record_updates(self, record: Recorder, state: list[Tensor]) -> None:
        agent = self._agent
        stores, update_in_turn = agent.replay.stores.values(), agent.update_in_turn
        # Frames that are compressed, or on another device, are sampled outside the recording.
        whole = all(isinstance(s, RawStore) and s.device == agent.device for s in stores)

        def update(count: int, batches: Batch) -> Tensor:
            return update_in_turn(batches, count)

        for count in range(1, agent.largest_group + 1):
            function = partial(agent.sample_and_update if whole else update, count)
            self.recordings[count] = self._capture("updates", function, state, record)
        recordings, parts = self.recordings, dict(vars(agent.learner))

        def recorded(count: int) -> Captured:
            if recordings[count].active and vars(agent.learner) != parts:
                recordings[count].step_aside("a part of the learner has been replaced")
            return recordings[count]

        if whole:
            self._replace(agent, "sample_and_update", lambda count: recorded(count)())
        else:
            self._replace(agent, "update_in_turn", lambda batch, count: recorded(count)(batch))

    def _capture(
        self, what: str, function: Callable[..., Tensor], state: list[Tensor], record: Recorder
    ) -> Captured:
        replay, device = self._agent.replay, self._agent.device

        def version() -> object:  # a store that has grown lies at another address
            return replay.slots, cuda_graphs.generator_replacements

        captured = Captured(f"recorded {what}", function, state, device, record, version)
        self.installed.append(captured)
        return captured


def _recorder(agent: ReplayAgent) -> Recorder | None:
    if agent.device.type == "cuda":
        return cuda_graphs.record_cuda_graph
    # On a CPU, larger convolutions are bound by arithmetic, and a recording would gain nothing.
    if network_name(agent.settings, agent.learner.online.layout) in ("mlp", "grid"):
        with suppress(ImportError, AttributeError):  # it rests on private parts of PyTorch
            from dqn.speed.tape import record_tape

            return record_tape
    return None
