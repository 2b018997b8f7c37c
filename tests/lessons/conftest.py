import pytest


@pytest.fixture
def write_lesson(tmp_path):
    """A function that writes its arguments as the code cells of a script, and returns its path."""

    def write_script(*sources):
        script_path = tmp_path / "05_scratch.py"
        script_path.write_text("\n\n".join(f"# %%\n{source}" for source in sources) + "\n")
        return script_path

    return write_script
