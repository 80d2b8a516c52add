"""The schedule that ε, β and the learning rate follow."""


def linear(start: float, end: float, length: int, elapsed: int) -> float:
    """`start` while `elapsed` is negative, `end` once it reaches `length`, and a line between."""
    if elapsed < 0:
        return start
    return end if elapsed >= length else start + (end - start) * elapsed / length
