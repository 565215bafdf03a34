"""Names for the array types used throughout, and small sums that many parts need."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Complex = NDArray[np.complexfloating[Any, Any]]
Ints = NDArray[np.integer[Any]]
Texts = NDArray[np.object_]
Mask = NDArray[np.bool_]


def any_of(values: np.ndarray) -> bool:
    """`values.any()` takes several times as long on a few values, and a step asks dozens of times."""
    return bool(np.count_nonzero(values))


def no_reasons(count: int) -> Texts:
    reasons = np.empty(count, object)
    reasons.fill("")  # several times as quick as `np.full`
    return reasons


def rmse_of(errors: Floats) -> float:
    """Over the rows that are whole."""
    answered = errors[np.isfinite(errors).all(axis=1)]
    return float(np.sqrt(np.mean(answered**2))) if len(answered) else np.nan


def in_parts(asked: Ints, most: int) -> list[Ints]:
    """At least one part, so that no caller needs a case for an empty request."""
    return [asked] if len(asked) <= most else np.split(asked, range(most, len(asked), most))


def sample(asked: Ints, most: int) -> Ints:
    """In order, and the same every time. Drawn, not evenly spaced: a stride could meet only one radar, or one hour."""
    return asked if len(asked) <= most else np.sort(np.random.default_rng(0).choice(asked, most, replace=False))
