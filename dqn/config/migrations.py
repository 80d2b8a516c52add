"""Reading the configurations of earlier releases."""

import copy
from typing import Any

# Each key that was added after the first release, with the value that older runs implicitly had.
ADDED_KEYS: dict[str, Any] = {
    "agent.tau": None,
    "agent.weight_decay": 0.0,
    "agent.auxiliary": None,
    "agent.exploration": "epsilon_greedy",
    "agent.loss_kwargs": {},
    "agent.target_kwargs": {},
    "agent.network_kwargs": {},
    "agent.auxiliary_kwargs": {},
    "agent.exploration_kwargs": {},
}


def with_added_keys(data: dict[str, Any]) -> dict[str, Any]:
    """A run's saved configuration, with the keys that did not exist when it was written."""
    data = copy.deepcopy(data)
    agent = data.get("agent")
    is_deep = isinstance(agent, dict) and "algorithm" not in agent
    for key, value in ADDED_KEYS.items():
        *sections, last = key.split(".")
        if sections[:1] == ["agent"] and not is_deep:
            continue
        section: Any = data
        for name in sections:
            section = section.get(name) if isinstance(section, dict) else None
        if isinstance(section, dict):
            section.setdefault(last, copy.copy(value))
    return data
