"""Shares, and how far to trust them."""

from math import sqrt
from typing import Any, NamedTuple

Z_95 = 1.959963984540054


class Rate(NamedTuple):
    hits: int
    total: int

    @property
    def value(self) -> float | None:
        return self.hits / self.total if self.total else None

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% score interval, which stays sound for small counts and at 0% and 100%."""
        hits, total = self
        if not total:
            return 0.0, 1.0
        centre = (hits + Z_95**2 / 2) / (total + Z_95**2)
        spread = Z_95 * sqrt(hits * (total - hits) / total + Z_95**2 / 4) / (total + Z_95**2)
        return (centre - spread if hits else 0.0), (centre + spread if hits < total else 1.0)

    def to_dict(self) -> dict[str, Any]:
        return {"count": self.hits, "of": self.total, **estimate_fields(self.value, self.interval)}

    def __str__(self) -> str:
        return show_estimate(self.value, self.interval)


def estimate_fields(value: float | None, interval: tuple[float, float]) -> dict[str, float | None]:
    if value is None:
        return {"value": None, "low": None, "high": None}
    return {"value": round(value, 6), "low": round(interval[0], 6), "high": round(interval[1], 6)}


def show_estimate(value: float | None, interval: tuple[float, float]) -> str:
    return "–" if value is None else f"{percent(value)} ({interval[0] * 100:.0f}–{interval[1] * 100:.0f})"


def percent(share: float) -> str:
    """Never rounds a few cases to none, or nearly all to all."""
    if 0 < share < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= share < 1 else f"{share:.1%}"
