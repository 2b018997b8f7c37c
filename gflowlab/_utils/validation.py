"""Argument validation.

Each `validate_*` function takes an argument's `name` and `value` and returns the converted value.
Otherwise it raises a `ValueError` that states the name, the value and the valid values.
"""

import difflib
import math
import numbers
import reprlib
from collections.abc import Collection
from typing import Any

import numpy as np

_TRUNCATING_REPR = reprlib.Repr(maxstring=80, maxother=80)


def format_value(value: Any) -> str:
    """Return a truncated `repr` of `value` for an error message."""
    if isinstance(value, np.generic):
        value = value.tolist()
    return _TRUNCATING_REPR.repr(value)


def _to_real_or_nan(value: Any) -> float:
    """Convert a Python, NumPy or TensorFlow scalar to a real number, and anything else to NaN."""
    if getattr(value, "shape", None) == ():
        value = np.asarray(value).item()
    is_real_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    return value if is_real_number else math.nan


def validate_integer(name: str, value: Any, low: int = 1, high: float = math.inf) -> int:
    """Return `value` as an int in [`low`, `high`]. Integral floats such as `1e4` are accepted."""
    real_value = _to_real_or_nan(value)
    if not (
        math.isfinite(real_value) and real_value == int(real_value) and low <= real_value <= high
    ):
        bounds_text = f"of at least {low}" if high == math.inf else f"from {low} to {int(high):,}"
        raise ValueError(f"{name}={format_value(value)}: use a whole number {bounds_text}.")
    return int(real_value)


def validate_number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    """Return `value` as a finite float in [`low`, `high`]."""
    real_value = _to_real_or_nan(value)
    if math.isfinite(real_value) and low <= real_value <= high:
        return float(real_value)
    if high < math.inf:
        bounds_text = f" from {low:g} to {high:g}"
    elif low > -math.inf:
        bounds_text = f" of at least {low:g}"
    else:
        bounds_text = ""
    raise ValueError(f"{name}={format_value(value)}: use a finite number{bounds_text}.")


def validate_positive(name: str, value: Any) -> float:
    """Return `value` as a finite float greater than 0."""
    real_value = _to_real_or_nan(value)
    if not 0 < real_value < math.inf:
        raise ValueError(f"{name}={format_value(value)}: use a finite number above 0.")
    return float(real_value)


def validate_bool(name: str, value: Any) -> bool:
    """Return `value` as a bool. 0 and 1 are accepted; strings are not, since "False" is truthy."""
    if not isinstance(value, bool | np.bool_ | int) or value not in (0, 1):
        raise ValueError(f"{name}={format_value(value)}: use True or False.")
    return bool(value)


def validate_choice(name: str, value: Any, options: Collection[str]) -> str:
    """Return `value` if it is in `options`, or raise an error that names the closest option."""
    if isinstance(value, str) and value in options:
        return value
    message = f"{name}={format_value(value)}: use one of {', '.join(map(repr, options))}."
    close_matches = difflib.get_close_matches(str(value).lower(), options, n=1, cutoff=0.5)
    if close_matches:
        message += f" Did you mean {close_matches[0]!r}?"
    raise ValueError(message)


def validate_array(name: str, value: Any) -> np.ndarray:
    """Copy a list, array or pandas object into a rectangular array of finite floats."""
    try:
        float_array = np.array(value, dtype=float)
    except (TypeError, ValueError):
        raise ValueError(
            f"{name}={format_value(value)}: use numbers only, in rows of equal length."
        ) from None
    is_finite = np.isfinite(float_array)
    if not is_finite.all():
        index = np.argwhere(~is_finite)[0].tolist()
        raise ValueError(
            f"{name}{index or ''} is {float_array[tuple(index)]}: replace it with a finite number."
        )
    return float_array
