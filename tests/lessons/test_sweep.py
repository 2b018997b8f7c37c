"""Tests of in-process lesson runs with overridden `SEED`, exercises and homework cells."""

from tools.lessons import homework, interpreter, sweep


def test_sweep_reports_each_failing_assertion(write_lesson, capsys):
    script_path = write_lesson(
        "SEED = 0", "assert SEED != 1\nassert SEED < 1\nassert SEED < 3", "SEED + 1"
    )
    assert not sweep.sweep_seeds(script_path, range(3))
    summary_lines = [line for line in capsys.readouterr().out.splitlines() if ".py:" in line]
    assert summary_lines[:2] == [
        "05_scratch.py:5: fails on 1 of 3 seeds [1]: assert SEED != 1",
        "05_scratch.py:6: fails on 2 of 3 seeds [1, 2]: assert SEED < 1",
    ]
    assert summary_lines[2].startswith(
        "05_scratch.py:9: note: this cell's text depends on the seed"
    )
    assert sweep.sweep_seeds(script_path, range(1))


def test_sweep_evaluates_message_of_passing_assertion(write_lesson):
    script_path = write_lesson(
        "SEED = 0", 'assert SEED == 0, f"The seed should be 0, not {[SEED]:.2f}"'
    )
    assert not sweep.sweep_seeds(script_path, range(1))


def test_sweep_isolates_worked_answers(write_lesson, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(homework, "ANSWERS_DIRECTORY", tmp_path / "answers")
    homework.ANSWERS_DIRECTORY.mkdir()
    script_path = write_lesson("SEED = 0\nz = 8")
    (homework.ANSWERS_DIRECTORY / script_path.name).write_text(
        "# %% Problem 1\ny = z\n\n# %% Problem 2\ny\n\n# %% Problem 3, slow\nassert z == 12\n"
    )
    assert sweep.sweep_seeds(script_path, range(1))
    assert not sweep.sweep_seeds(script_path, range(1), include_homework=True)
    stdout = capsys.readouterr().out
    assert "line 5: NameError" in stdout and "line 8: AssertionError" in stdout


def test_run_script_replaces_stub_with_implementation(write_lesson):
    script_path = write_lesson(
        "SEED = 0", "def double(x):\n    raise NotImplementedError\ny = double(3)"
    )
    run_result = interpreter.run_script(script_path, implementations={"double": lambda x: 2 * x})
    assert run_result.failures == {}
    assert run_result.namespace["y"] == 6
