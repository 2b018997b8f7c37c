"""Size limits on the linear programs, checked before a program is built."""

MAX_COEFFICIENTS = 3_000_000
MAX_MARGINS = 50_000


def check_coefficient_count(coefficient_count: int, error_hint: str) -> None:
    """Raise `ValueError`, ending in `error_hint`, if the count exceeds `MAX_COEFFICIENTS`."""
    if coefficient_count > MAX_COEFFICIENTS:
        raise ValueError(
            f"The linear program would have {coefficient_count:,} coefficients, and the limit is "
            f"{MAX_COEFFICIENTS:,}: {error_hint}."
        )


def check_margin_count(margin_count: int, basis_count: int, alternative_count: int = 1) -> None:
    """Check the size of a program whose margins are each a minimum over `alternative_count`."""
    if margin_count > MAX_MARGINS:
        raise ValueError(
            f"The linear program would have {margin_count:,} margins, and the limit is "
            f"{MAX_MARGINS:,}: use fewer states or rounds."
        )
    rows_per_margin = max(alternative_count, 2)  # a hinge has two constraints
    check_coefficient_count(
        margin_count * rows_per_margin * basis_count, "use fewer states, bases or rounds"
    )
