"""The replay's index logic: frame stacks and n-step returns, built when sampling.

Each vector step fills one row of a ring, with one slot for each environment. A slot holds the
observation's newest frame and what was done there; the next observation is in the slot below.
A time limit leaves a last observation on which nothing is done. Its frame goes in a spare slot,
after the ring. There are few of those, and more are made if they run out.
"""

import math
from collections import deque
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dqn.batch import Batch, Observation
from dqn.device import row_writer
from dqn.layout import Layout
from dqn.replay.priorities import Priorities
from dqn.replay.stores import FrameStore

GOES_ON, TRUNCATED, TERMINAL = 0, 1, 2
_COLUMNS = {
    "action": torch.int32,
    "reward": torch.float32,
    "end": torch.uint8,  # GOES_ON, TRUNCATED or TERMINAL
    "age": torch.uint8,  # how many of the stack's older frames are of this episode
    "successor": torch.int64,  # the slot of the next observation's newest frame
}
FIRST_SPARE_SHARE = 1 / 64  # of the ring: enough for time limits of 64 steps or more


@dataclass(frozen=True)
class Ring:
    """The arithmetic of slots. Rows are counted from the start of the run."""

    capacity: int
    envs: int

    @cached_property
    def rows(self) -> int:
        return math.ceil(self.capacity / self.envs)

    @cached_property
    def size(self) -> int:
        return self.rows * self.envs

    @property
    def blank(self) -> int:
        """The slot after the ring. It holds the zero frame that pads an episode's first stacks."""
        return self.size

    @property
    def first_slots(self) -> int:
        """What a store holds at the start: the ring, the blank and some spare slots."""
        return self.size + 1 + int(self.size * FIRST_SPARE_SHARE) + self.envs

    def start(self, row: int) -> int:
        return row % self.rows * self.envs


class ReplayBuffer:
    def __init__(
        self,
        ring: Ring,
        layout: Layout,
        stores: dict[str, FrameStore],  # one for each part of the observation
        gamma: float,
        n_step: int = 1,
        priorities: Priorities | None = None,
        cut_returns: bool = False,  # before an action that was not greedy
    ) -> None:
        self.ring, self.stores, self.priorities = ring, stores, priorities
        self.device = device = next(iter(stores.values())).device
        self.slots = ring.first_slots
        self.written = 0  # rows
        self._layout, self._n = layout, n_step
        self._envs = np.arange(ring.envs)
        self._age = np.zeros(ring.envs, np.uint8)
        columns = _COLUMNS | ({"greedy": torch.bool} if cut_returns else {})
        self._data = {
            name: torch.empty(ring.size, dtype=dtype, device=device)
            for name, dtype in columns.items()
        }
        self._writers = {name: row_writer(column) for name, column in self._data.items()}
        span = torch.zeros(2, dtype=torch.int64, device=device)  # of the sampleable transitions
        (self._first, self._count), self._write_span = span, row_writer(span)
        self._ahead = torch.arange(n_step, device=device)
        self._back = torch.arange(layout.stack - 1, -1, -1, device=device)
        self._powers = (gamma ** torch.arange(n_step + 1, dtype=torch.float64)).float().to(device)
        self._write(ring.blank, layout.zeros(1))
        self.row_bytes = layout.zeros(1).nbytes // layout.stack * ring.envs
        self._spare_in_use: deque[tuple[int, int]] = deque()  # rows and their slots, oldest first
        self._spare_freed: list[int] = []
        self._next_spare = ring.blank + 1

    def put_example(self, observation: np.ndarray) -> None:
        """Let the empty replay be sampled: it gives one made-up transition from `observation`."""
        self._write(0, observation[:1])
        for name, column in self._data.items():
            column[0].fill_(TERMINAL if name == "end" else 0)

    @property
    def sampleable_rows(self) -> range:
        """Those whose older frames are still stored, and whose successors are already."""
        overwritten = self.written - self.ring.rows
        return range(
            overwritten + self._layout.stack - 1 if overwritten > 0 else 0, self.written - self._n
        )

    def __len__(self) -> int:
        return len(self.sampleable_rows) * self.ring.envs

    def add(
        self,
        observation: np.ndarray,
        action: np.ndarray,
        reward: np.ndarray,
        terminal: np.ndarray,
        ended: np.ndarray,
        final: np.ndarray,
        greedy: np.ndarray | None = None,
    ) -> None:
        """Store one step of every environment. A lost life is `terminal` but not `ended`."""
        row, ring, before = self.written, self.ring, self.sampleable_rows
        start = ring.start(row)
        self._write(start, observation)
        self._free_spare_slots(before_row=row + 1 - ring.rows)
        successor = ring.start(row + 1) + self._envs
        values: list[np.ndarray] = [action, reward, terminal * TERMINAL, self._age, successor]
        values += [] if greedy is None else [greedy]
        slots = slice(start, start + ring.envs)
        for write, value in zip(self._writers.values(), values, strict=True):
            write(slots, value)
        self.written += 1
        if self._layout.stack > 1:
            self._age = np.minimum(self._age + 1, self._layout.stack - 1)
        if np.count_nonzero(ended):
            self._end_episodes(ended, terminal, final)
        self._publish(before)

    def preview(self, observation: np.ndarray, action: np.ndarray) -> None:
        """Store the first half of the next step, which completes the newest transitions."""
        start = self.ring.start(self.written)
        self._write(start, observation)
        self._writers["action"](slice(start, start + len(action)), action)

    def _end_episodes(self, ended: np.ndarray, terminal: np.ndarray, final: np.ndarray) -> None:
        """The newest step was the last of these episodes."""
        self._age[ended] = 0
        row = self.written - 1
        for env in (ended & ~terminal).nonzero()[0].tolist():
            slot, spare = self.ring.start(row) + env, self._take_spare_slot(row)
            self._write(spare, final[env : env + 1])
            self._data["end"][slot].fill_(TRUNCATED)
            self._data["successor"][slot].fill_(spare)

    def cut_episodes(self, envs: np.ndarray, observation: np.ndarray) -> None:
        """End these environments' episodes at `observation`, unless the newest step ended them."""
        if self.written:
            start = self.ring.start(self.written - 1)
            has_ended = self._data["end"][start : start + self.ring.envs].cpu().numpy() != GOES_ON
            self._end_episodes(envs, has_ended, observation)

    def _take_spare_slot(self, row: int) -> int:
        if self._spare_freed:
            slot = self._spare_freed.pop()
        else:
            slot, self._next_spare = self._next_spare, self._next_spare + 1
            if slot == self.slots:
                self.slots += (slot - self.ring.blank) // 2 + 1
                for store in self.stores.values():
                    store.grow(self.slots)
        self._spare_in_use.append((row, slot))
        return slot

    def _free_spare_slots(self, before_row: int) -> None:
        while self._spare_in_use and self._spare_in_use[0][0] < before_row:
            self._spare_freed.append(self._spare_in_use.popleft()[1])

    def _write(self, first: int, observation: np.ndarray) -> None:
        for name, values in self._layout.named(observation).items():
            self.stores[name].write(first, self._layout.parts[name].newest_frame(values))

    def _publish(self, before: range) -> None:
        """Tell the sampler, which reads only tensors, which rows have come and gone."""
        now = self.sampleable_rows
        self._write_span(slice(2), np.array([now.start * self.ring.envs, len(self)]))
        if self.priorities is not None:
            if now.start > before.start:
                self.priorities.remove(self._slots(before.start, now.start))
            if now.stop > max(before.stop, 0):
                self.priorities.admit(self._slots(max(before.stop, 0), now.stop))

    def _slots(self, first_row: int, end_row: int) -> Tensor:
        envs = self.ring.envs
        return torch.arange(first_row * envs, end_row * envs, device=self.device) % self.ring.size

    def sample(self, size: int, beta: Tensor, batches: int = 1) -> tuple[Batch, Tensor]:
        """Batches, one after the other, and their slots. Nothing is read back from the device."""
        draws = torch.rand(batches, size, dtype=torch.float64, device=self.device)
        if self.priorities is None:
            slots = self.slots_at(draws.flatten())
            return self.gather(slots), slots
        strata = (torch.arange(size, device=self.device) + draws) / size
        slots = self.priorities.find(strata.flatten())
        weights = self.priorities.weights(slots.view(batches, size), beta)
        return self.gather(slots)._replace(weight=weights.flatten()), slots

    def latest(self, rows: int) -> Tensor:
        """The slots of the newest rows, oldest first."""
        return self._slots(self.written - rows, self.written)

    def slots_at(self, fractions: Tensor) -> Tensor:
        """Sampleable slots, from the oldest at 0 towards the newest at 1."""
        return ((fractions * self._count).long() + self._first) % self.ring.size

    def gather(self, slots: Tensor) -> Batch:
        """The transitions that start in `slots`."""
        data = self._data
        reward, discount, last = self._n_step_return(slots)
        end, successor = data["end"].take(last), data["successor"].take(last)
        observation, next_observation = self._observations(slots, last, successor)
        next_action = data["action"].take(successor.clamp(max=self.ring.size - 1))
        return Batch(
            observation=observation,
            action=data["action"].take(slots).long(),
            reward=reward,
            discount=discount * (end != TERMINAL),
            next_observation=next_observation,
            next_action=next_action.long().masked_fill_(end != GOES_ON, -1),
            weight=torch.ones_like(reward),
        )

    def _n_step_return(self, slots: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Σ γᵏ rₖ over n steps or to the episode's end; γ to the steps taken; the last slot."""
        if self._n == 1:
            return self._data["reward"].take(slots), self._powers[1], slots
        window = (slots[:, None] + self._ahead * self.ring.envs) % self.ring.size  # [batch, n]
        final = self._ahead.masked_fill(self.goes_on(window), self._n - 1).amin(1, keepdim=True)
        rewards = self._data["reward"].take(window).masked_fill_(self._ahead > final, 0)
        total = (rewards * self._powers[:-1]).sum(1)
        return total, self._powers.take(final[:, 0] + 1), window.gather(1, final)[:, 0]

    def goes_on(self, slots: Tensor) -> Tensor:
        """Whether a return runs on from each of these steps into the next."""
        goes_on = self._data["end"].take(slots) == GOES_ON
        if "greedy" in self._data:
            goes_on &= self._data["greedy"].take((slots + self.ring.envs) % self.ring.size)
        return goes_on

    def _observations(self, slots: Tensor, last: Tensor, successor: Tensor) -> list[Observation]:
        """s and s′."""
        newest = stacks = torch.stack([slots, successor])
        if self._layout.stack > 1:
            following = torch.cat([self._stack(last)[:, 1:], successor[:, None]], dim=1)
            stacks = torch.stack([self._stack(slots), following])
        both = {
            name: store.read(stacks).flatten(2, 3)
            if self._layout.parts[name].stack > 1
            else store.read(newest)
            for name, store in self.stores.items()
        }
        if len(both) == 1:
            return list(both.popitem()[1].unbind())
        return [{name: pair[side] for name, pair in both.items()} for side in (0, 1)]

    def _stack(self, slots: Tensor) -> Tensor:
        """The slots of each observation's frames, oldest first: `[batch, stack]`."""
        frames = (slots[:, None] - self._back * self.ring.envs) % self.ring.size
        too_old = self._back > self._data["age"].take(slots)[:, None]
        return frames.masked_fill_(too_old, self.ring.blank)

    def rewards(self) -> Tensor:
        return self._data["reward"][: self.written * self.ring.envs]

    def frames(self, rows: range) -> Observation:
        """The newest frame of each observation in these rows."""
        slots = self._slots(rows.start, rows.stop)
        parts = {name: store.read(slots) for name, store in self.stores.items()}
        return parts if len(parts) > 1 else parts.popitem()[1]

    def export(self, rows: range) -> dict[str, np.ndarray]:
        """These rows as arrays. Only the newest row ever changes, so each is saved about once."""
        slots = self._slots(rows.start, rows.stop)
        saved = {name: column[slots].cpu().numpy() for name, column in self._data.items()}
        frame_slots = self._frame_slots(rows, saved["successor"])
        for prefix, store in self._stores_by_prefix():
            blocks = store.export(frame_slots)
            saved[f"{prefix}frame_sizes"] = np.array([len(block) for block in blocks], np.int32)
            saved[f"{prefix}frames"] = np.frombuffer(b"".join(blocks), np.uint8)
        return saved

    def _stores_by_prefix(self) -> list[tuple[str, FrameStore]]:
        return [(f"{i}." if i else "", store) for i, store in enumerate(self.stores.values())]

    def restore(self, rows: range, saved: dict[str, np.ndarray]) -> None:
        """Take back what `export` gave, oldest rows first, and then call `load_state_dict`."""
        # Spare slots are dealt out afresh. Rows that are restored again give theirs up first.
        while self._spare_in_use and self._spare_in_use[-1][0] >= rows.start:
            self._spare_freed.append(self._spare_in_use.pop()[1])
        self._free_spare_slots(before_row=rows.stop - self.ring.rows)
        saved = saved | {"successor": saved["successor"].copy()}
        for index in (saved["successor"] >= self.ring.size).nonzero()[0].tolist():
            saved["successor"][index] = self._take_spare_slot(rows.start + index // self.ring.envs)
        slots = self._slots(rows.start, rows.stop)
        for name, column in self._data.items():
            column[slots] = torch.from_numpy(saved[name]).to(self.device)
        frame_slots = self._frame_slots(rows, saved["successor"])
        for prefix, store in self._stores_by_prefix():
            frames, ends = saved[f"{prefix}frames"], np.cumsum(saved[f"{prefix}frame_sizes"])
            blocks = [frames[a:b].tobytes() for a, b in pairwise([0, *ends.tolist()])]
            store.restore(frame_slots, blocks)

    def _frame_slots(self, rows: range, successor: np.ndarray) -> list[int]:
        spare = successor[successor >= self.ring.size]
        return self._slots(rows.start, rows.stop).tolist() + spare.tolist()

    def tensors(self) -> dict[str, Tensor]:
        """What an update changes."""
        return self.priorities.tensors() if self.priorities else {}

    def state_dict(self) -> dict[str, Any]:
        """All but `tensors` and the rows that can no longer change."""
        newest = self.export(range(self.written - 1, self.written)) if self.written else None
        return {"written": self.written, "age": self._age.copy(), "newest_row": newest}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.written, self._age = state["written"], state["age"].copy()
        if self.written:
            self.restore(range(self.written - 1, self.written), state["newest_row"])
        self._publish(before=self.sampleable_rows)
