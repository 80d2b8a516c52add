"""Random numbers for compiled code. A stream is one 64-bit word, so it is trivial to save."""

import math

import numpy as np
from numpy.typing import NDArray

from tabular.jit import compiled
from tabular.mdp import Floats

Stream = NDArray[np.uint64]


def new_stream(seed: int, purpose: int) -> Stream:
    """Streams that differ in seed or purpose are unrelated."""
    word = np.random.SeedSequence(seed, spawn_key=[purpose]).generate_state(1, np.uint64)
    return np.asarray(word, np.uint64)


@compiled
def random(stream: Stream) -> float:
    """Uniform on [0, 1), by SplitMix64."""
    stream[0] += np.uint64(0x9E3779B97F4A7C15)
    z = stream[0]
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((z ^ (z >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@compiled
def random_below(stream: Stream, n: int) -> int:
    return int(random(stream) * n)


@compiled
def random_normal(stream: Stream) -> float:
    """Standard normal, by the Box–Muller transform."""
    return math.sqrt(-2 * math.log(1 - random(stream))) * math.cos(2 * math.pi * random(stream))


@compiled
def random_choice(stream: Stream, probabilities: Floats) -> int:
    """An index drawn with the given probabilities."""
    if len(probabilities) == 1:
        return 0
    left, chosen = random(stream), 0
    for i in range(len(probabilities)):
        if probabilities[i] > 0:  # so that rounding cannot end on an impossible index
            chosen = i
            left -= probabilities[i]
            if left < 0:
                break
    return chosen
