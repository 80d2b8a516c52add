"""Checking probabilities that a person may have rounded."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

_NOISE = 1e-7  # of single precision
_MOST_ERROR = 0.025  # six times 0.17 passes; more could well be an outcome that was forgotten


def sum_to_one(probabilities: NDArray[np.float64], starts: ArrayLike) -> NDArray[np.bool_]:
    """Whether each distribution sums to 1, or misses it by no more than rounding explains.

    They lie one after another in `probabilities`, and begin at `starts`. Three times 0.33 passes,
    since each may be 0.005 short. 0.9 and 0.09 do not.
    """
    starts = np.asarray(starts)
    error = abs(np.add.reduceat(probabilities, starts) - 1)
    fits = error <= 10 * _NOISE
    if fits.all():
        return fits
    counts = np.add.reduceat(probabilities > 0, starts, dtype=np.int64)
    for decimals in range(2, 7):
        rounded = np.isclose(probabilities, probabilities.round(decimals), rtol=0, atol=_NOISE)
        slack = np.minimum(counts * 0.5 * 10.0**-decimals, _MOST_ERROR)
        slack += _NOISE if decimals > 2 else -_NOISE  # 0.666 and 0.333 were cut off, and pass
        fits |= np.logical_and.reduceat(rounded, starts) & (error < slack)
    return fits
