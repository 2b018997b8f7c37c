"""Read a lesson's homework cells, and their worked answers in `answers/`."""

import ast
import re
from dataclasses import dataclass
from pathlib import Path

from nbformat import NotebookNode

ANSWERS_DIRECTORY = Path(__file__).with_name("answers")
_ANSWER_PATTERN = re.compile(
    r"^# %% Problem \d+(?P<slow>, slow)?\n(?P<source>.*?)(?=^# %% Problem |\Z)",
    re.MULTILINE | re.DOTALL,
)
_PLACEHOLDER_PREFIX = "STARTER_NAME_"
_NAME_FIELD_BY_NODE_TYPE = {ast.Name: "id", ast.arg: "arg", ast.FunctionDef: "name"}


@dataclass(frozen=True)
class WorkedAnswer:
    """The solution to one homework problem. If `is_slow`, only `sweep --homework` runs it."""

    source: str
    is_slow: bool


def get_homework_cells(notebook: NotebookNode) -> list[NotebookNode]:
    return [cell for cell in notebook.cells if "homework" in cell.metadata.get("tags", [])]


def load_worked_answers(lesson_name: str) -> list[WorkedAnswer]:
    """Return the answers of the lesson `lesson_name`, such as "01_flows", in problem order."""
    text = (ANSWERS_DIRECTORY / f"{lesson_name}.py").read_text(encoding="utf-8")
    return [
        WorkedAnswer(source=match["source"].strip(), is_slow=bool(match["slow"]))
        for match in _ANSWER_PATTERN.finditer(text)
    ]


def insert_fast_answers(notebook: NotebookNode, lesson_name: str) -> None:
    """Replace each homework cell's source with its worked answer, unless `is_slow` is set."""
    answers = load_worked_answers(lesson_name)
    for cell, answer in zip(get_homework_cells(notebook), answers, strict=True):
        if not answer.is_slow:
            cell.source = answer.source


def uncomment_starter(cell: NotebookNode) -> str:
    """Return a homework cell's starter code without the leading `#` of each line."""
    return re.sub(r"^# ?", "", cell.source, flags=re.MULTILINE)


def matches_starter(answer_source: str, starter_source: str) -> bool:
    """Return whether `answer_source` contains the code of `starter_source` in order.

    `...` and docstrings are wildcards. The answer may consistently rename the variables and
    functions that the starter defines.
    """
    remaining_source = ast.unparse(ast.parse(answer_source))
    answer_names: dict[str, str] = {}
    for fragment in re.split(r"\.\.\.|\n", _insert_placeholders(starter_source)):
        match = re.search(_build_pattern(fragment.strip(), answer_names), remaining_source)
        if match is None:
            return False
        answer_names |= match.groupdict()
        remaining_source = remaining_source[match.end() :]
    return True


def _insert_placeholders(source: str) -> str:
    """Prefix each name that `source` defines with `_PLACEHOLDER_PREFIX`, and remove docstrings."""
    tree = ast.parse(source)
    nodes = list(ast.walk(tree))
    defined_names = set()
    for node in nodes:
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            defined_names.add(node.id)
        elif isinstance(node, ast.arg):
            defined_names.add(node.arg)
        elif isinstance(node, ast.FunctionDef):
            defined_names.add(node.name)
            if ast.get_docstring(node):
                node.body[0] = ast.Expr(ast.Constant(...))
    for node in nodes:
        field_name = _NAME_FIELD_BY_NODE_TYPE.get(type(node))
        if field_name and getattr(node, field_name) in defined_names:
            setattr(node, field_name, _PLACEHOLDER_PREFIX + getattr(node, field_name))
    return ast.unparse(tree)


def _build_pattern(fragment: str, answer_names: dict[str, str]) -> str:
    """Return a regular expression for `fragment` that captures each unresolved placeholder."""
    captured_names = set()

    def replace_placeholder(match: re.Match[str]) -> str:
        name = match[1]
        if name in answer_names:
            return rf"\b{answer_names[name]}\b"
        if name in captured_names:
            return rf"\b(?P={name})\b"
        captured_names.add(name)
        return rf"\b(?P<{name}>\w+)"

    return re.sub(rf"{_PLACEHOLDER_PREFIX}(\w+)", replace_placeholder, re.escape(fragment))
