"""The replay's index logic: frame stacks and n-step returns, built when sampling.

Each vector step fills one row of a ring, with one slot for each environment. A slot holds the
observation's newest frame and what was done there; the next observation is in the slot below.
A time limit leaves a last observation on which nothing is done. Its frame goes in a side ring.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dqn.batch import Batch
from dqn.device import upload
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


@dataclass(frozen=True)
class Ring:
    """The arithmetic of slots. Rows are counted from the start of the run."""

    capacity: int
    envs: int
    shortest_time_limit: int = 1

    @property
    def rows(self) -> int:
        return math.ceil(self.capacity / self.envs)

    @property
    def size(self) -> int:
        return self.rows * self.envs

    @property
    def blank(self) -> int:
        """The last slot. It holds the zero frame that pads an episode's first stacks."""
        return self.size + self._side_rows * self.envs

    @property
    def _side_rows(self) -> int:
        return self.rows // self.shortest_time_limit + 2

    def start(self, row: int) -> int:
        return row % self.rows * self.envs

    def side_start(self, row: int) -> int:
        """Rows closer than the shortest time limit share a side row: at most one needs it."""
        return self.size + row // self.shortest_time_limit % self._side_rows * self.envs


class ReplayBuffer:
    def __init__(
        self,
        ring: Ring,
        layout: Layout,
        store: FrameStore,
        gamma: float,
        n_step: int = 1,
        priorities: Priorities | None = None,
    ) -> None:
        self.ring, self.store, self.priorities = ring, store, priorities
        self.device = device = store.device
        self.written = 0  # rows
        self._layout, self._n = layout, n_step
        self._envs = np.arange(ring.envs)
        self._age = np.zeros(ring.envs, np.uint8)
        self._data = {
            name: torch.empty(ring.size, dtype=dtype, device=device)
            for name, dtype in _COLUMNS.items()
        }
        self._first = torch.zeros((), dtype=torch.int64, device=device)
        self._count = torch.zeros((), dtype=torch.int64, device=device)
        self._ahead = torch.arange(n_step, device=device)
        self._back = torch.arange(layout.stack - 1, -1, -1, device=device)
        self._powers = (gamma ** torch.arange(n_step + 1, dtype=torch.float64)).float().to(device)
        blank = np.zeros((1, *layout.frame_shape), layout.dtype)
        store.write(ring.blank, torch.from_numpy(blank))
        self.row_bytes = blank.nbytes * ring.envs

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
        observation: Tensor,
        action: np.ndarray,
        reward: np.ndarray,
        terminal: np.ndarray,
        ended: np.ndarray,
        final: np.ndarray,
    ) -> None:
        """Store one step of every environment. A lost life is `terminal` but not `ended`."""
        row, ring, before = self.written, self.ring, self.sampleable_rows
        start = ring.start(row)
        self.store.write(start, self._newest_frame(observation))
        if ring.shortest_time_limit == 1 and row >= ring.rows:
            stale = ring.side_start(row - ring.rows)
            self.store.discard(range(stale, stale + ring.envs))
        successor = ring.start(row + 1) + self._envs
        values: list[np.ndarray] = [action, reward, terminal * TERMINAL, self._age, successor]
        for column, value in zip(self._data.values(), values, strict=True):
            column[start : start + ring.envs] = upload(value, self.device)
        self.written += 1
        self._age = np.minimum(self._age + 1, self._layout.stack - 1)
        if ended.any():
            self.end_episodes(ended, terminal, final)
        self._publish(before)

    def end_episodes(self, ended: np.ndarray, terminal: np.ndarray, final: np.ndarray) -> None:
        """The newest step was the last of these episodes."""
        self._age[ended] = 0
        row = self.written - 1
        for env in (ended & ~terminal).nonzero()[0].tolist():
            slot, side = self.ring.start(row) + env, self.ring.side_start(row) + env
            self.store.write(side, self._newest_frame(torch.from_numpy(final[env : env + 1])))
            self._data["end"][slot].clamp_(min=TRUNCATED)
            self._data["successor"][slot].fill_(side)

    def _newest_frame(self, observation: Tensor) -> Tensor:
        return observation[:, -self._layout.frame_shape[0] :]

    def _publish(self, before: range) -> None:
        """Tell the sampler, which reads only tensors, which rows have come and gone."""
        now = self.sampleable_rows
        self._first.fill_(now.start * self.ring.envs)
        self._count.fill_(len(self))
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
        goes_on = self._data["end"].take(window) == GOES_ON
        final = self._ahead.masked_fill(goes_on, self._n - 1).amin(1, keepdim=True)
        rewards = self._data["reward"].take(window).masked_fill_(self._ahead > final, 0)
        total = (rewards * self._powers[:-1]).sum(1)
        return total, self._powers.take(final[:, 0] + 1), window.gather(1, final)[:, 0]

    def _observations(self, slots: Tensor, last: Tensor, successor: Tensor) -> tuple[Tensor, ...]:
        if self._layout.stack == 1:
            return self.store.read(torch.stack([slots, successor])).unbind()
        following = torch.cat([self._stack(last)[:, 1:], successor[:, None]], dim=1)
        return self.store.read(torch.stack([self._stack(slots), following])).flatten(2, 3).unbind()

    def _stack(self, slots: Tensor) -> Tensor:
        """The slots of each observation's frames, oldest first: `[batch, stack]`."""
        frames = (slots[:, None] - self._back * self.ring.envs) % self.ring.size
        too_old = self._back > self._data["age"].take(slots)[:, None]
        return frames.masked_fill_(too_old, self.ring.blank)

    def rewards(self) -> Tensor:
        return self._data["reward"][: self.written * self.ring.envs]

    def export(self, rows: range) -> dict[str, np.ndarray]:
        """These rows as arrays. Only the newest row ever changes, so each is saved about once."""
        slots = self._slots(rows.start, rows.stop)
        saved = {name: self._data[name][slots].cpu().numpy() for name in _COLUMNS}
        blocks = self.store.export(self._frame_slots(rows, saved["successor"]))
        sizes = np.array([len(block) for block in blocks], np.int32)
        return saved | {"frame_sizes": sizes, "frames": np.frombuffer(b"".join(blocks), np.uint8)}

    def restore(self, rows: range, saved: dict[str, np.ndarray]) -> None:
        """Take back what `export` gave, oldest rows first, and then call `load_state_dict`."""
        slots = self._slots(rows.start, rows.stop)
        for name, column in self._data.items():
            column[slots] = torch.from_numpy(saved[name]).to(self.device)
        frames, ends = saved["frames"], np.cumsum(saved["frame_sizes"]).tolist()
        blocks = [frames[a:b].tobytes() for a, b in zip([0, *ends], ends, strict=False)]
        self.store.restore(self._frame_slots(rows, saved["successor"]), blocks)

    def _frame_slots(self, rows: range, successor: np.ndarray) -> list[int]:
        side = successor[successor >= self.ring.size]
        return self._slots(rows.start, rows.stop).tolist() + side.tolist()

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
