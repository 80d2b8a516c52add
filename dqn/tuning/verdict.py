"""Whether tuning helped, judged on seeds that had no part in choosing the winner."""

import warnings
from dataclasses import dataclass
from statistics import fmean

from dqn.text import columns, number

# If no score varies there is no interval. Chance parts two sets of four so cleanly 1 time in 35.
LEAST_WITHOUT_SPREAD = 4


@dataclass(frozen=True)
class Comparison:
    seeds: list[int]
    tuned: list[float]
    defaults: list[float]

    @property
    def gain(self) -> float:
        return fmean(self.tuned) - fmean(self.defaults)

    @property
    def interval(self) -> tuple[float, float] | None:
        """Welch's 95% confidence interval of the gain."""
        from scipy import stats  # slow to import, and needed only at the end

        if len(set(self.tuned)) == len(set(self.defaults)) == 1:
            return None
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # one is constant
            low, high = stats.ttest_ind(
                self.tuned, self.defaults, equal_var=False
            ).confidence_interval()
        return float(low), float(high)

    @property
    def verdict(self) -> str:
        if interval := self.interval:
            is_clear = interval[0] > 0 or interval[1] < 0
        else:
            is_clear = self.gain != 0 and len(self.seeds) >= LEAST_WITHOUT_SPREAD
        return "unclear" if not is_clear else "better" if self.gain > 0 else "worse"

    def sentence(self) -> str:
        if self.interval is None and self.gain == 0:
            return f"Tuning did not help: both score {number(self.tuned[0])} on every fresh seed."
        spread = "the same on each"
        if self.interval:
            spread = "95% interval of the gain: {} to {}".format(*map(number, self.interval))
        found = (
            f"the winner scores {number(abs(self.gain))} {'less' if self.gain < 0 else 'more'} "
            f"than the defaults on {len(self.seeds)} fresh seeds ({spread})"
        )
        return {
            "better": f"Tuning helped: {found}.",
            "worse": f"Tuning did not help: {found}. Keep the defaults.",
            "unclear": f"It is not shown that tuning helped: {found}, which may be chance. "
            "More --seeds would tell more.",
        }[self.verdict]

    def table(self) -> str:
        rows = [["", "MEAN", *(f"SEED {seed}" for seed in self.seeds)]]
        for name, scores in (("winner", self.tuned), ("defaults", self.defaults)):
            rows.append([name, number(fmean(scores)), *map(number, scores)])
        return columns(rows, right=range(1, len(rows[0])))
