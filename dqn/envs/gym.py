"""Any Gymnasium environment with discrete actions, stepped in this process or by workers."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from dqn.envs.observations import Encoder
from dqn.envs.simulators import Recipe, Simulators
from dqn.envs.spaces import Interface
from dqn.envs.stacking import push
from dqn.envs.vector import IDLE, Step, VectorEnv
from dqn.envs.workers import Worker, WorkerFailed, close_all
from dqn.errors import BadInput


class _Here:
    """Like a `Worker`, but the call is made in this process, when its result is asked for."""

    def __init__(self, recipe: Recipe) -> None:
        self.simulators = Simulators(recipe)

    def send(self, method: str, *arguments: Any) -> None:
        self._call = getattr(self.simulators, method), arguments

    def receive(self) -> Any:
        return self._call[0](*self._call[1])


class GymEnvs(VectorEnv):
    reseed_after = 1_000

    def __init__(
        self,
        recipe: Recipe,
        count: int,
        seed: np.random.SeedSequence,
        known: Interface | None = None,
        workers: int = 0,
        timeout: float = 300,
    ) -> None:
        super().__init__(count, seed)
        self._recipe, self._timeout = recipe, timeout
        self._worker_count = min(workers, count)
        self._worker_seeds = seed.generate_state(self._worker_count).tolist()
        sizes = map(len, np.array_split(range(count), self._worker_count or 1))
        self._spans = [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]
        self.open(known)
        self.layout = Encoder(self.interface, recipe.options).layout
        self._stacks = self.layout.zeros(count if self.layout.stack > 1 else 0)

    def open(self, known: Interface | None) -> None:
        self._workers: list[Worker] = []
        self._here = _Here(self._recipe)
        try:
            for _ in range(self._worker_count):
                self._workers.append(Worker(self._recipe, self._timeout))
            self._groups: Sequence[Worker | _Here] = self._workers or [self._here]
            first, *others = (span.stop - span.start for span in self._spans)
            self._groups[0].send("open", first, known, self.count == 1)
            self.interface = self._groups[0].receive()
            self._call("open", [(size, self.interface) for size in others], self._groups[1:])
            self._call("globals", [(seed,) for seed in self._worker_seeds], self._workers)
        except BaseException as error:
            made = len(self._here.simulators.envs) or len(self._workers) > 1
            self.close()
            if isinstance(error, WorkerFailed):
                raise BadInput(str(error)) from error
            if made and self.count > 1 and "cannot be made" in str(error):
                hint = "If only one copy of it can be open at a time, set num_envs=1."
                raise BadInput(f"{str(error).removesuffix('.')}. {hint}") from error
            raise

    @property
    def envs(self) -> list[Any]:
        """Those in this process."""
        return self._here.simulators.envs

    @staticmethod
    def _call(method: str, arguments: list[Any], groups: Sequence[Worker | _Here]) -> list[Any]:
        for group, own in zip(groups, arguments, strict=True):
            group.send(method, *own)
        return [group.receive() for group in groups]

    def _reset(self, envs: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        within = [(span.start <= envs) & (envs < span.stop) for span in self._spans]
        arguments = [
            ((envs[own] - span.start).tolist(), seeds[own].tolist())
            for span, own in zip(self._spans, within, strict=True)
        ]
        frames = self._join(self._call("reset", arguments, self._groups))
        if self.layout.stack == 1:
            return frames
        self._stacks[envs] = stacks = push(self.layout, None, frames)
        return stacks

    @staticmethod
    def _join(arrays: Sequence[np.ndarray]) -> np.ndarray:
        return np.concatenate(arrays, dtype=arrays[0].dtype)

    def _send(self, actions: np.ndarray) -> None:
        self._actions, listed = actions, actions.tolist()
        for group, span in zip(self._groups, self._spans, strict=True):
            group.send("step", listed[span])

    def _recv(self) -> Step:
        step, *others = steps = [group.receive() for group in self._groups]
        if others:
            arrays = map(self._join, zip(*(own[:-1] for own in steps), strict=True))
            infos = [
                (span.start + env, numbers)
                for span, own in zip(self._spans, steps, strict=True)
                for env, numbers in own.infos
            ]
            step = Step._make([*arrays, infos])
        return step if self.layout.stack == 1 else self._stacked(step)

    def _stacked(self, step: Step) -> Step:
        observation, final = (
            push(self.layout, self._stacks, f) for f in (step.observation, step.final)
        )
        observation[step.ended] = push(self.layout, None, step.observation[step.ended])
        stepped = self._actions != IDLE
        self._stacks[stepped] = observation[stepped]
        return step._replace(observation=observation, final=final)

    def _replay(self, seeds: np.ndarray, histories: list[list[int]]) -> tuple[np.ndarray, ...]:
        envs, (scores, totals) = np.arange(self.count), np.zeros((2, self.count))
        observation, strayed = self._reset(envs, seeds), np.zeros(self.count, bool)
        for time in range(max(map(len, histories))):
            actions = np.array([h[time] if time < len(h) else IDLE for h in histories])
            if (mask := self.layout.mask_of(observation)) is not None:
                # An environment that does not repeat itself must still get no illegal action.
                strayed |= (actions != IDLE) & ~mask[envs, actions]
                actions[strayed] = IDLE
            self._send(actions)
            step, stepped = self._recv(), actions != IDLE
            observation[stepped] = step.observation[stepped]
            scores = scores + step.reward
            totals, scores = totals + scores * step.ended, scores * ~step.ended
        return observation, np.where(strayed, np.nan, scores), totals

    def state_dict(self) -> dict[str, Any]:
        streams = self._call("globals", [()] * len(self._workers), self._workers)
        return super().state_dict() | {"worker_globals": streams}

    def load_state_dict(self, state: dict[str, Any]) -> np.ndarray:
        lost, streams = super().load_state_dict(state), state.get("worker_globals", [])
        if len(streams) == len(self._workers):
            self._call("globals", [(own,) for own in streams], self._workers)
        return lost

    def close(self) -> None:
        workers, self._workers = self._workers, []
        close_all(workers)
        self._here.simulators.close()
