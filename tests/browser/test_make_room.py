"""binder/make_room.py, tested with notebooks that only allocate memory."""

import shutil
import sys

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook
from playwright.sync_api import expect

from tools.jupyterlab import ACTIVE_WIDGET_JS, JupyterLabPage, run_server
from tools.lessons import build, kernel

pytestmark = [
    pytest.mark.browser,
    pytest.mark.skipif(sys.platform != "linux", reason="Binder and JupyterHub run on Linux"),
]
PANEL_CODE = """from gflowlab import viz
@viz.panel(n=viz.slider("n", 0, 10))
def show(ax, n):
    ax.set_title(f"{n} of {len(buffer)}")"""


def install_guard_and_notebooks(home_directory, **cell_sources_by_name):
    startup_directory = home_directory / "ipythondir/profile_default/startup"
    startup_directory.mkdir(parents=True)
    shutil.copy(kernel.PROJECT_ROOT / "binder/make_room.py", startup_directory)
    for name, cell_sources in cell_sources_by_name.items():
        cells = list(map(new_code_cell, cell_sources))
        notebook = new_notebook(
            cells=cells, metadata={"kernelspec": build.NOTEBOOK_METADATA["kernelspec"]}
        )
        nbformat.write(notebook, home_directory / f"lessons/{name}.ipynb")


def test_least_recently_used_idle_kernel_is_restarted(browser, home_directory):
    cells = ["buffer = b'x' * 400_000_000", PANEL_CODE]
    install_guard_and_notebooks(home_directory, busy=cells, old=cells, recent=cells, new=cells)
    # MEM_LIMIT allows two test kernels in addition to the memory reserved for a lesson.
    with run_server(home_directory, MEM_LIMIT="3100000000") as server:
        jupyterlab = JupyterLabPage(browser, server)
        jupyterlab.execute_command("notebook:shutdown-kernel")
        stdout_by_name = {}
        for name in ("busy", "old", "recent", "new"):
            jupyterlab.open_document(f"{name}.ipynb")
            jupyterlab.run_all()
            outputs = [output for cell in jupyterlab.get_cells() for output in cell["outputs"]]
            stdout_by_name[name] = "".join(output.get("text", "") for output in outputs)
            if name == "busy":
                code = "import time; time.sleep(3600)"
                jupyterlab.page.evaluate(
                    f"code => {{ {ACTIVE_WIDGET_JS}.sessionContext.session.kernel"
                    ".requestExecute({code}) }",
                    code,
                )
        assert all("When that runs short" in text for text in stdout_by_name.values())
        assert [name for name, text in stdout_by_name.items() if "Restarted" in text] == ["new"]
        assert (
            stdout_by_name["new"].count("Restarted") == 1
            and "Restarted old.ipynb" in stdout_by_name["new"]
        )

        jupyterlab.open_document("old.ipynb")
        cell = jupyterlab.select_cell("def show(")
        expect(cell.locator(".gfl-still")).to_be_visible()
        expect(cell.locator(".jp-OutputArea img:visible")).to_have_count(1)
        assert jupyterlab.find_rendering_errors() == []
        jupyterlab.run_all()
        expect(jupyterlab.select_cell("buffer =")).to_contain_text("Restarted recent.ipynb")
        assert len(jupyterlab.drag_slider(jupyterlab.select_cell("def show("), 80)) == 1


def test_warning_appears_only_when_usage_exceeds_limit(browser, home_directory):
    cells = ["small = 1", "buffer = b'x' * 1_000_000_000", "small = 2"]
    install_guard_and_notebooks(home_directory, single=cells)
    # MEM_LIMIT is below a lesson's peak memory usage.
    with run_server(home_directory, MEM_LIMIT="1000000000") as server:
        jupyterlab = JupyterLabPage(browser, server)
        jupyterlab.open_document("single.ipynb")
        jupyterlab.run_all()
        has_warning = ["Memory is short" in str(cell["outputs"]) for cell in jupyterlab.get_cells()]
        assert has_warning == [False, False, True]
