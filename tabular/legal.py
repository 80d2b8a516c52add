"""What a learner has seen of each state's action mask."""

import numpy as np

from tabular.mdp import Bools, Ints


class LegalActions:
    """Compiled code chooses and maximises over `options[s, :choices[s]]`, the latest mask of s."""

    def __init__(self, choices: Ints, actions: int) -> None:
        self.choices = choices  # the agent's own array
        self.latest = np.ones((len(choices), actions), np.bool_)
        self.ever = np.zeros_like(self.latest)  # differs where a state's mask varies
        self.options = np.tile(np.arange(actions), (len(choices), 1))

    def note(self, s: int, mask: Bools) -> None:
        (legal,) = mask.nonzero()
        self.choices[s], self.options[s, : len(legal)] = len(legal), legal
        self.latest[s] = mask
        self.ever[s] |= mask

    @property
    def possible(self) -> Bools:
        """[states, actions]: the actions that have been legal, or all in a state not yet seen."""
        return self.ever | self.latest

    def state_dict(self) -> dict[str, Bools]:
        return {"mask.latest": self.latest.copy(), "mask.ever": self.ever.copy()}

    def load_state_dict(self, state: dict[str, Bools]) -> None:
        self.latest[:], self.ever[:] = state["mask.latest"], state["mask.ever"]
        self.choices[:] = self.latest.sum(axis=1)
        self.options[:] = np.argsort(~self.latest, axis=1, kind="stable")
