"""Precision, recall, agreement and percentiles."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from math import ceil
from typing import Any, NamedTuple

from llmcontract.replay.rates import Rate, estimate_fields, show_estimate


class F1(NamedTuple):
    """F1 is 2J / (1 + J), where J is the share of true positives among all but the true negatives.

    So J's interval gives that of F1, and no resampling is needed.
    """

    overlap: Rate

    @property
    def value(self) -> float | None:
        return None if self.overlap.value is None else _f1(self.overlap.value)

    @property
    def interval(self) -> tuple[float, float]:
        low, high = self.overlap.interval
        return _f1(low), _f1(high)

    def to_dict(self) -> dict[str, Any]:
        return estimate_fields(self.value, self.interval)

    def __str__(self) -> str:
        return show_estimate(self.value, self.interval)


def _f1(overlap: float) -> float:
    return 2 * overlap / (1 + overlap)


class Confusion(NamedTuple):
    true_positives: int
    false_positives: int
    false_negatives: int
    true_negatives: int

    @classmethod
    def of(cls, pairs: Iterable[tuple[bool, bool]]) -> "Confusion":
        """From whether each item is a violation, and whether it was flagged."""
        counts = Counter(pairs)
        return cls(counts[True, True], counts[False, True], counts[True, False], counts[False, False])

    @property
    def precision(self) -> Rate:
        return Rate(self.true_positives, self.true_positives + self.false_positives)

    @property
    def recall(self) -> Rate:
        return Rate(self.true_positives, self.true_positives + self.false_negatives)

    @property
    def f1(self) -> F1:
        return F1(Rate(self.true_positives, sum(self) - self.true_negatives))

    @property
    def false_alarms(self) -> Rate:
        return Rate(self.false_positives, self.false_positives + self.true_negatives)

    def to_dict(self) -> dict[str, Any]:
        measures = ("precision", "recall", "f1", "false_alarms")
        return self._asdict() | {name: getattr(self, name).to_dict() for name in measures}


def fleiss_kappa(items: Iterable[Sequence[Hashable]]) -> float | None:
    """Each item is its ratings, two or more. None if there is no item, or all ratings are the same."""
    counts = [Counter(ratings) for ratings in items]
    overall: Counter[Hashable] = Counter()
    for count in counts:
        overall.update(count)
    if len(overall) < 2:
        return None
    agreeing = (sum(n * (n - 1) for n in count.values()) / (count.total() * (count.total() - 1)) for count in counts)
    observed = sum(agreeing) / len(counts)
    by_chance = sum((n / overall.total()) ** 2 for n in overall.values())
    return (observed - by_chance) / (1 - by_chance)


def percentile(values: Iterable[float], share: float) -> float | None:
    """By nearest rank, so the answer is one of the values."""
    ordered = sorted(values)
    return ordered[max(ceil(share * len(ordered)), 1) - 1] if ordered else None
