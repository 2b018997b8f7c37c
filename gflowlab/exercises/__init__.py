"""The exercise checker. The `topics` subpackage defines each lesson's exercises.

A lesson calls ``ex = exercises.load("masking")``, then ``ex.forward_mask.check(forward_mask)``.
"""

import importlib
import pkgutil

from gflowlab.exercises import topics
from gflowlab.exercises.checker import Exercise, Lesson, exercise
from gflowlab.exercises.outcomes import Wrong

__all__ = ["TOPICS", "Exercise", "Lesson", "Wrong", "exercise", "load"]

TOPICS = [
    module.name
    for module in pkgutil.iter_modules(topics.__path__)
    if not module.name.startswith("_")
]


def load(topic: str) -> Lesson:
    """Import the module for `topic`, and return its exercises as a `Lesson`.

    Args:
        topic: The lesson's file name without its number: ``"masking"`` for ``02_masking``.

    Returns:
        The lesson's exercises, as attributes named after their functions.

    Raises:
        ValueError: If `topic` is not in `TOPICS`.
    """
    if topic not in TOPICS:
        raise ValueError(f"topic={topic!r} has no exercises: use one of {', '.join(TOPICS)}.")
    module = importlib.import_module(f"{topics.__name__}.{topic}")
    topic_exercises = [value for value in vars(module).values() if isinstance(value, Exercise)]
    return Lesson(**{value.name: value for value in topic_exercises})
