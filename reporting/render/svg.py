"""Places values on a chart, for the report's charts and the monitor's. Templates draw them."""

import math
from dataclasses import dataclass
from decimal import Decimal


@dataclass(frozen=True)
class Axis:
    """The values from `low` to `high`, laid between two coordinates."""

    low: float
    high: float
    start: float
    end: float
    is_log: bool = False

    def at(self, value: float) -> float:
        low, high, value = (math.log(each) if self.is_log else each for each in (self.low, self.high, value))
        return round(self.start + (self.end - self.start) * (value - low) / (high - low), 1)

    def ticks(self, least_step: float = 0) -> dict[str, float]:
        """A few round values, each with its coordinate."""
        if self.is_log:
            powers = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)) + 1)
            firsts = (1, 3) if self.high < 1000 * self.low else (1,)
            values = [Decimal(first).scaleb(power) for power in powers[:: 1 + len(powers) // 7] for first in firsts]
        else:
            least = Decimal(f"{max((self.high - self.low) / 6, least_step):.3g}")
            step = next(each for first in (1, 2, 5, 10) if (each := Decimal(first).scaleb(least.adjusted())) >= least)
            values = [step * count for count in range(int(self.low / float(step)), int(self.high / float(step)) + 2)]
        return {
            f"{each.normalize():,f}": self.at(float(each)) for each in values if self.low <= float(each) <= self.high
        }
