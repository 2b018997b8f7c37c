"""Exceptions that training raises."""


class Diverged(ArithmeticError):
    """The loss or the weights are non-finite. The agent retains its last finite weights."""
