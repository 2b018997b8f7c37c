"""Extract a solution's source code, to print it or to substitute it for a lesson's stub."""

import ast
import inspect
import textwrap
from collections.abc import Callable
from typing import Any


def _find_body_start(definition: ast.FunctionDef, lines: list[str]) -> int:
    """Return the index in `lines` of the first line after the signature and the docstring."""
    first_statement = definition.body[0]
    if ast.get_docstring(definition) is not None:
        return first_statement.end_lineno or first_statement.lineno
    start_index = first_statement.lineno - 1
    while lines[start_index - 1].lstrip().startswith("#"):
        start_index -= 1
    return start_index


def get_body_lines(fn: Callable[..., Any]) -> list[str]:
    """Return the source lines of `fn` after its docstring, including comments."""
    source = textwrap.dedent(inspect.getsource(fn))
    definition = ast.parse(source).body[0]
    assert isinstance(definition, ast.FunctionDef)
    source_lines = source.splitlines()
    return source_lines[_find_body_start(definition, source_lines) :]


def format_signature(fn: Callable[..., Any]) -> str:
    """Return ``name(parameters)`` for `fn`, without type annotations."""
    parameters = [
        str(parameter.replace(annotation=parameter.empty))
        for parameter in inspect.signature(fn).parameters.values()
    ]
    return f"{fn.__name__}({', '.join(parameters)})"


def fill_stub(cell: str, solution: Callable[..., Any]) -> str:
    """Replace the body of a stub with the solution's, keeping its signature and docstring.

    Args:
        cell: The source of a notebook cell.
        solution: The reference solution. The stub is the function of the same name.

    Returns:
        The new source, or `cell` unchanged if it has no such stub.
    """
    cell_lines = cell.split("\n")
    for stub_start, line in enumerate(cell_lines):
        if line.startswith(f"def {solution.__name__}("):
            # Parse only the stub: the rest of the cell may use IPython syntax, such as %time.
            stub_lines = inspect.getblock([f"{line}\n" for line in cell_lines[stub_start:]])
            definition = ast.parse("".join(stub_lines)).body[0]
            assert isinstance(definition, ast.FunctionDef) and definition.end_lineno
            body_start = stub_start + _find_body_start(definition, stub_lines)
            body_end = stub_start + definition.end_lineno
            cell_lines[body_start:body_end] = get_body_lines(solution)
            break
    return "\n".join(cell_lines)
