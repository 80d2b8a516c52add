import random
from collections import Counter, defaultdict, deque
from pathlib import Path

import numpy as np
import torch

from dqn.files import read_tree, write_tree
from dqn.object_state import restore, snapshot


class Memory(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.calls, self.best = torch.nn.Linear(1, 1), 0, -np.inf
        self.counts, self.tables = Counter(), defaultdict(lambda: np.zeros(2))
        self.recent, self.seen = deque(maxlen=2), set()
        self.rng, self.random, self.total = (
            np.random.default_rng(0),
            random.Random(0),
            torch.zeros(1),
        )
        self.unsaved = print

    def use(self):
        self.calls += 1
        self.best = max(self.best, np.float32(self.rng.random()))
        self.counts[(1, b"a", self.calls % 2)] += 1
        self.tables[self.calls % 3][0] += self.random.random()
        self.recent.append(self.calls)
        self.seen.add((self.calls, "x"))
        self.total += self.layer(torch.ones(1)).detach()
        kept = (
            self.best,
            self.counts,
            dict(self.tables),
            self.recent,
            sorted(self.seen),
            self.total,
        )
        return repr(kept)


def test_a_restored_object_goes_on_as_the_saved_one():
    saved, fresh = Memory(), Memory()
    for _ in range(3):
        saved.use()
    write_tree(Path("state"), snapshot(saved))
    restore(fresh, read_tree(Path("state")))
    assert [fresh.use() for _ in range(4)] == [saved.use() for _ in range(4)]
