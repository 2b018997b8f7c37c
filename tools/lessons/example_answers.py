"""Declare and load the correct and incorrect answers on which the exercise checker is tested."""

import runpy
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

type Function = Callable[..., Any]


@dataclass(frozen=True)
class ExampleAnswer:
    """An implementation of one exercise, and the verdict that it should receive.

    Attributes:
        exercise_name: The exercise that `function` implements.
        function: The implementation.
        is_correct: Whether the checker should accept `function`.
        explanation_prefix: The expected start of the explanation, if `function` is incorrect.
    """

    exercise_name: str
    function: Function
    is_correct: bool
    explanation_prefix: str = ""


def expect_pass(exercise_name: str) -> Callable[[Function], Function]:
    """Return a decorator that declares a correct answer to `exercise_name`."""
    return _make_decorator(exercise_name, is_correct=True)


def expect_failure(
    exercise_name: str, explanation_prefix: str = ""
) -> Callable[[Function], Function]:
    """Return a decorator that declares an incorrect answer, and its expected explanation."""
    return _make_decorator(exercise_name, is_correct=False, explanation_prefix=explanation_prefix)


def _make_decorator(exercise_name: str, **fields: Any) -> Callable[[Function], Function]:
    def attach_declaration(function: Any) -> Function:
        function.example_answer = ExampleAnswer(exercise_name, function, **fields)
        return function

    return attach_declaration


def load_answers(path: Path) -> list[ExampleAnswer]:
    """Execute the file at `path`, and return its declared answers in definition order."""
    return [
        value.example_answer
        for value in runpy.run_path(str(path)).values()
        if hasattr(value, "example_answer")
    ]
