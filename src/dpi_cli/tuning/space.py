"""The values that a search may give to each setting. A value is held as the text of its override."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

Values = dict[str, str]
"""One point of a space, by dotted setting."""


@dataclasses.dataclass(frozen=True)
class Interval:
    low: float
    high: float
    log: bool = False
    whole: bool = False

    def __str__(self) -> str:
        text = f"int(interval({self.low:.0f},{self.high:.0f}))" if self.whole else f"interval({self.low},{self.high})"
        return f"tag(log,{text})" if self.log else text

    def distribution(self) -> BaseDistribution:
        if self.whole:
            return IntDistribution(int(self.low), int(self.high), self.log)
        return FloatDistribution(self.low, self.high, self.log)

    def coordinate(self, text: str) -> float:
        return int(text) if self.whole else float(text)

    def text(self, coordinate: float) -> str:
        """Rounded to a thousandth of the width or less, so that people can read it."""
        if self.whole:
            return str(int(coordinate))
        width = min(self.high - self.low, coordinate if self.log else math.inf)
        return repr(float(min(max(round(coordinate, 3 - math.floor(math.log10(width))), self.low), self.high)))

    def find(self, value: Any) -> str | None:
        return repr(value) if isinstance(value, int | float) and self.low <= value <= self.high else None

    def extremes(self) -> list[str]:
        """In Hydra's grammar, an interval of real numbers leaves out its upper end."""
        if self.whole:
            return [self.text(self.low), self.text(self.high)]
        return [self.text(self.low), self.text(self.high - (self.high - self.low) / 1000)]


@dataclasses.dataclass(frozen=True)
class Choice:
    options: Mapping[str, Any]
    """Each value, by its text."""
    ordered: bool = False
    """Whether neighbours are alike, as in a range."""

    def __str__(self) -> str:
        texts = list(self.options)
        return f"choice({','.join([*texts[:2], '...', texts[-1]] if self.ordered and texts[4:] else texts)})"

    def distribution(self) -> BaseDistribution:
        count = len(self.options)
        return IntDistribution(0, count - 1) if self.ordered else CategoricalDistribution(range(count))

    def coordinate(self, text: str) -> float:
        return list(self.options).index(text)

    def text(self, coordinate: float) -> str:
        return list(self.options)[int(coordinate)]

    def find(self, value: Any) -> str | None:
        return next((text for text, option in self.options.items() if option == value), None)

    def extremes(self) -> list[str]:
        return [self.text(0), self.text(-1)] if self.ordered else list(self.options)


Space = Mapping[str, Interval | Choice]


def as_words(values: Values) -> list[str]:
    return [f"{key}={text}" for key, text in values.items()]
