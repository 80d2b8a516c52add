"""The numbers that an environment reports in `info`, as curves."""

from collections.abc import Mapping
from typing import Any

import numpy as np

SUCCESS = "is_success"
MOST_CURVES = 64
LARGEST = 3e38  # that TensorBoard can hold
_NUMBERS = (int, float, np.integer, np.floating, np.bool_)


def numbers_in(info: Mapping[Any, Any], prefix: str = "") -> dict[str, float]:
    """Those of a dict inside `info` are named `outer/inner`."""
    numbers = {}
    for key, value in info.items():
        if isinstance(value, _NUMBERS):
            if -LARGEST < value < LARGEST:  # false for NaN too
                numbers[f"{prefix}{key}"] = float(value)
        elif isinstance(value, dict) and not prefix:
            numbers |= numbers_in(value, f"{key}/")
    return numbers


class InfoMeans:
    """Each number's mean over the steps that had it. Success counts only at an episode's end."""

    def __init__(self) -> None:
        self._sums: dict[str, list[float]] = {}  # by tag: the total, and how many

    def add(
        self, infos: list[tuple[int, dict[str, float]]], ended: np.ndarray | list[bool]
    ) -> None:
        for env, numbers in infos:
            for key, value in numbers.items():
                if key == SUCCESS and not ended[env]:
                    continue
                if key in self._sums or len(self._sums) < MOST_CURVES:
                    sums = self._sums.setdefault(key, [0.0, 0])
                    sums[0] += value
                    sums[1] += 1

    def take(self) -> dict[str, float]:
        """Since the last call."""
        means = {
            f"info/{key}": total / count for key, (total, count) in self._sums.items() if count
        }
        self._sums = {key: [0.0, 0] for key in self._sums}
        return means

    def state_dict(self) -> list[list[Any]]:
        return [[key, *sums] for key, sums in self._sums.items()]

    def load_state_dict(self, state: list[list[Any]]) -> None:
        self._sums = {key: sums for key, *sums in state}
