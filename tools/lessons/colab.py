"""Generate each lesson's first code cell, which installs gflowlab on Colab.

The cell depends on `repository` in pyproject.toml. The lesson build inserts it, and
`python -m tools.lessons.build --colab` updates it in every lesson without executing them.
"""

from nbformat import NotebookNode
from nbformat.v4 import new_code_cell

from tools.book import github

INSTALL_CELL_TAG = "colab"
_PREAMBLE = """\
# On Colab, install gflowlab. Anywhere else, do nothing.
import importlib.util
import sys

from IPython import get_ipython

if "google.colab" in sys.modules and not importlib.util.find_spec("gflowlab"):
"""
_INSTALL_FROM_REPOSITORY = """\
    get_ipython().run_line_magic(
        "pip",
        "install --quiet {}",
    )"""
# Never install by name: a package index could serve an unrelated package called gflowlab.
_INSTALL_FROM_WHEEL = """\
    import glob
    import shlex

    if not (wheels := glob.glob("./gflowlab-*-py3-none-any.whl")):
        raise FileNotFoundError(
            "Upload gflowlab's .whl file with the folder icon on the left, and run this again. "
            "Your teacher has the file, or `uv build` makes it in a clone of the course."
        )
    get_ipython().run_line_magic("pip", f"install --quiet {shlex.quote(max(wheels))}")"""


def build_cell_source(repository: github.Repository | None) -> str:
    """Return the cell's code. It installs from `repository`, or from an uploaded wheel if None."""
    if repository is None:
        return _PREAMBLE + _INSTALL_FROM_WHEEL
    return _PREAMBLE + _INSTALL_FROM_REPOSITORY.format(repository.requirement)


def is_install_cell(cell: NotebookNode) -> bool:
    """Return whether `cell` is the Colab installation cell."""
    return INSTALL_CELL_TAG in cell.metadata.get("tags", [])


def insert_install_cell(notebook: NotebookNode) -> None:
    """Insert the installation cell before the first code cell, replacing any existing one."""
    cells = [cell for cell in notebook.cells if not is_install_cell(cell)]
    first_code_index = next(index for index, cell in enumerate(cells) if cell.cell_type == "code")
    install_cell = new_code_cell(
        build_cell_source(github.load_repository()), metadata={"tags": [INSTALL_CELL_TAG, "folded"]}
    )
    cells.insert(first_code_index, install_cell)
    notebook.cells = cells
