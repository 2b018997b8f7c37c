"""Number formatting for tick labels, titles and alt text."""

import re


def format_number(value: float, digits: int = 3) -> str:
    """Format `value` to `digits` significant digits, as in 0.0126, 1,000 or 2.5e7.

    Magnitudes from 1e-4 up to 1e6 use positional notation and keep all their integer digits.
    """
    if not 1e-4 <= abs(value) < 1e6:
        return re.sub(r"e\+?(-?)0?", r"e\1", f"{value:z.{digits}g}")
    if abs(value) >= 10 ** (digits - 1):
        return f"{value:,.0f}"
    return f"{value:.{digits}g}"


def format_count(count: int, singular_noun: str) -> str:
    """Format a count with its singular or plural noun: "1 state", "2,000 states"."""
    return f"1 {singular_noun}" if count == 1 else f"{count:,} {singular_noun}s"
