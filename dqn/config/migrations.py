"""Reading the configurations of earlier releases."""

import copy
from collections.abc import Iterator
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
    "action_mask": False,
    "observation_keys": None,
    "frame_stack": 1,
    "image_channels": "shorter",
    "agent.max_grid_side": 0,
    "env_workers": 0,
    "env_worker_timeout": 300.0,
    "eval.stop_at": None,
    "agent.reward_unit": 1.0,
    "agent.wait_for_reward": False,
    "agent.cut_returns": False,
    "agent.weight_averaging": 0.0,
    "agent.augment": False,
    "agent.rollout_steps": 0,
    "agent.epochs": 1,
    "agent.lam": 0.0,
}


def with_added_keys(data: dict[str, Any]) -> dict[str, Any]:
    """A run's saved configuration, with the keys that did not exist when it was written."""
    data = copy.deepcopy(data)
    for key, section, name in _places(data):
        section.setdefault(name, copy.copy(ADDED_KEYS[key]))
    return data


def with_older_defaults(data: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    """Each added key that is at its default gets the value that older runs had."""
    data = copy.deepcopy(data)
    for key, section, name in _places(data):
        if section[name] == defaults[key]:
            section[name] = copy.copy(ADDED_KEYS[key])
    return data


def _places(data: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any], str]]:
    """Each added key that applies to this run, with its section and its name there."""
    agent = data.get("agent")
    is_deep = isinstance(agent, dict) and "algorithm" not in agent
    for key in ADDED_KEYS:
        *sections, name = key.split(".")
        section: Any = data
        for outer in sections:
            section = section.get(outer) if isinstance(section, dict) else None
        if isinstance(section, dict) and (is_deep or sections[:1] != ["agent"]):
            yield key, section, name
