"""An answer that passes an exercise's check must also work in the rest of its lesson.

Run k of a lesson uses the k-th correct answer to every exercise at once, or the last if there are
fewer, so the number of runs is the largest number of correct answers to one exercise.
"""

from collections import defaultdict

import pytest

from tools.lessons import example_answers, interpreter, kernel

pytestmark = pytest.mark.slow

ANSWERS_DIRECTORY = kernel.PROJECT_ROOT / "tests" / "exercises" / "answers"
SCRIPTS_WITH_EXERCISES = [script for script in kernel.find_scripts() if script.stem != "00_tour"]


def generate_implementations(script):
    """Yield {exercise name: function} for each run of `script`."""
    topic = script.stem.partition("_")[2]
    functions_by_exercise = defaultdict(list)
    for answer in example_answers.load_answers(ANSWERS_DIRECTORY / f"{topic}.py"):
        if answer.is_correct:
            functions_by_exercise[answer.exercise_name].append(answer.function)
    for run_index in range(max(map(len, functions_by_exercise.values()))):
        yield {
            exercise_name: functions[min(run_index, len(functions) - 1)]
            for exercise_name, functions in functions_by_exercise.items()
        }


@pytest.mark.parametrize("script", SCRIPTS_WITH_EXERCISES, ids=lambda script: script.stem)
def test_lesson_runs_with_correct_answers(script):
    for implementations_by_name in generate_implementations(script):
        run_result = interpreter.run_script(
            script, implementations=implementations_by_name, fast_homework=True
        )
        assert run_result.failures == {}, implementations_by_name

        stdout = "".join(text for _, text in run_result.stdout)
        for exercise_name in implementations_by_name:
            assert f"Using your {exercise_name}." in stdout, implementations_by_name
        assert "Using the reference" not in stdout, implementations_by_name
