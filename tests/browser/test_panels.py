"""Panels in JupyterLab: interrupts, keyboard input, reruns, disconnection, saving and export."""

import socket

import nbformat
import pytest
from playwright.sync_api import expect

from tools.jupyterlab import ACTIVE_WIDGET_JS, SERVER_OPTIONS, JupyterLabPage, run_server
from tools.lessons import build

pytestmark = pytest.mark.browser

NOTEBOOK_NAME = "panels.ipynb"
SETUP_CELL = """import pathlib, time, weakref
from gflowlab import viz
panels = weakref.WeakSet()

def wait_for_unlock():
    "Block while the lock file exists. Like the training loop, return early on an interrupt."
    try:
        print("waiting", flush=True)
        while pathlib.Path("lock").exists():
            time.sleep(0.05)
    except KeyboardInterrupt:
        pass"""
SLIDER_CELL = """@viz.panel(
    n=viz.slider("Height", 0, 9), rate=viz.log_slider("Rate", 0.01, 1e3, 1e3)
)
def line(ax, n, rate):
    wait_for_unlock()
    ax.plot([0, n])
    ax.set_title("A line")
    viz.write(f"x <= {n}")
panels.add(line)"""
BUTTON_CELL = """@viz.panel(n=viz.slider("Height", 0, 9), button="Train")
def slow(ax, n):
    with open("run_log", "a") as run_log:
        run_log.write("x")
    wait_for_unlock()
    ax.plot([0, n])"""
COUNT_CELL = "import gc; gc.collect(); print(len(panels), 'alive')"


def write_notebook(home_directory, *sources):
    """Write a notebook with `SETUP_CELL` and one cell per source, and return its path."""
    cells = [nbformat.v4.new_code_cell(source) for source in (SETUP_CELL, *sources)]
    metadata = {"kernelspec": build.NOTEBOOK_METADATA["kernelspec"]}
    path = home_directory / "lessons" / NOTEBOOK_NAME
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=metadata), path)
    return path


def open_notebook(browser, server):
    jupyterlab = JupyterLabPage(browser, server)
    jupyterlab.open_document(NOTEBOOK_NAME)
    jupyterlab.wait_until_idle()
    return jupyterlab


def increment_slider(cell):
    cell.locator(".noUi-handle").first.press("ArrowRight")


def wait_for_notice(cell, text):
    """Wait until the status line's CSS `content` includes `text`. The default is "none"."""
    cell.page.wait_for_function(
        "([status, text]) => getComputedStyle(status, '::before').content.includes(text)",
        arg=[cell.locator(".gfl-status").element_handle(), text],
    )


def test_panels_recover_from_interrupts_and_reruns(browser, home_directory):
    write_notebook(home_directory, SLIDER_CELL, BUTTON_CELL, COUNT_CELL)
    lock_file, run_log = home_directory / "lessons/lock", home_directory / "lessons/run_log"
    with run_server(home_directory) as server:
        jupyterlab = open_notebook(browser, server)

        # An interrupt during the first run aborts Run All, with no broken image or error output.
        lock_file.touch()
        jupyterlab.page.evaluate("() => { jupyterapp.commands.execute('notebook:run-all-cells') }")
        cell = jupyterlab.select_cell("def line(")
        expect(cell.locator(".gfl-stdout")).to_contain_text("waiting")
        expect(cell.locator("img:visible")).to_have_count(0)
        jupyterlab.execute_command("notebook:interrupt-kernel")
        expect(cell.locator(".gfl-message")).to_contain_text("Stopped")
        jupyterlab.wait_until_idle()
        lock_file.unlink()
        assert not run_log.exists(), "Run All continued after the interrupt"
        expect(cell.locator("img:visible")).to_have_count(0)
        expect(cell.locator(".gfl-still")).to_contain_text("did not finish")

        # The controls remain responsive, and the next run clears the interrupt notice.
        increment_slider(cell)
        expect(cell.locator(".gfl-text")).to_have_text("x <= 1")
        expect(cell.locator(".widget-readout")).to_have_text(["1", "1000"])
        expect(cell.get_by_role("img", name="A line. Lines: from (0, 0) to (1, 1)")).to_be_visible()
        expect(cell).not_to_contain_text("Stopped")
        expect(cell.locator('[data-mime-type="application/vnd.jupyter.stderr"]')).to_have_count(0)

        # Re-executing a cell releases the panel from its previous execution.
        for _ in range(2):
            jupyterlab.run_all()
        expect(jupyterlab.select_cell("'alive'")).to_contain_text("1 alive")

        # The button keeps keyboard focus, and clicks made during a run are discarded.
        cell = jupyterlab.select_cell("def slow(")
        button, caption = cell.get_by_role("button", name="Train"), cell.locator(".gfl-still")
        increment_slider(cell)
        expect(cell.locator(".gfl-message")).to_contain_text("to update")
        lock_file.touch()
        run_log.unlink()
        button.press("Enter")
        expect(cell.locator(".gfl-busy")).to_be_visible()
        jupyterlab.page.wait_for_function("() => document.activeElement.textContent == 'Train'")
        for _ in range(3):
            jupyterlab.page.keyboard.press("Enter")
        while not run_log.exists():
            jupyterlab.page.wait_for_timeout(50)
        # Wait for the click events to be queued in the kernel.
        jupyterlab.page.wait_for_timeout(300)
        jupyterlab.execute_command("notebook:interrupt-kernel")
        expect(cell.locator(".gfl-message")).to_contain_text("Stopped")
        lock_file.unlink()
        expect(button).to_be_focused()
        expect(cell.locator(".gfl-failure pre")).to_have_count(0)
        expect(caption).to_contain_text("Height: 0")

        increment_slider(cell)
        expect(cell.locator(".gfl-message")).to_contain_text("to update")
        assert run_log.read_text() == "x", "queued clicks started further runs"
        button.press("Enter")
        expect(caption).to_contain_text("Height: 2")


def test_panel_reports_disconnection_and_exports_static_image(browser, home_directory, monkeypatch):
    # The page can reconnect only to a server with the same port and token.
    with socket.create_server(("127.0.0.1", 0)) as server_socket:
        _, port = server_socket.getsockname()
    options = [option for option in SERVER_OPTIONS if option != "--port=0"]
    options += [f"--port={port}", "--IdentityProvider.token=fixed"]
    monkeypatch.setattr("tools.jupyterlab.SERVER_OPTIONS", options)
    write_notebook(home_directory, SLIDER_CELL)
    with run_server(home_directory) as server:
        jupyterlab = open_notebook(browser, server)
        jupyterlab.run_all()
        cell = jupyterlab.select_cell("def line(")
        increment_slider(cell)
        expect(cell.locator(".gfl-still")).to_contain_text("Height: 1")
        wait_for_notice(cell, "none")
        jupyterlab.execute_command("docmanager:save")
    wait_for_notice(cell, "lost their kernel")

    with run_server(home_directory) as server:
        dialog = jupyterlab.page.locator(".jp-Dialog")  # the connection error, which may not appear
        jupyterlab.page.add_locator_handler(dialog, lambda: dialog.locator("button").last.click())
        jupyterlab.page.evaluate("() => jupyterapp.serviceManager.sessions.refreshRunning()")
        jupyterlab.page.evaluate(
            f"() => {{ {ACTIVE_WIDGET_JS}.sessionContext.changeKernel({{name: 'python3'}}) }}"
        )
        jupyterlab.wait_until_idle()
        increment_slider(cell)
        wait_for_notice(cell, "Run All Cells")
        jupyterlab.run_all()
        increment_slider(cell)
        expect(cell.locator(".gfl-still")).to_contain_text("Height: 1")
        wait_for_notice(cell, "none")
        jupyterlab.execute_command("docmanager:save")
        jupyterlab.page.close()

    with run_server(home_directory) as server:
        jupyterlab = open_notebook(browser, server)
        cell = jupyterlab.select_cell("def line(")
        expect(cell.get_by_text("model not found")).to_be_attached()
        assert jupyterlab.find_rendering_errors() == []
        expect(cell.locator(".jp-OutputArea img:visible")).to_have_count(1)
        expect(cell.locator(".gfl-still pre")).to_be_visible()

        jupyterlab.page.evaluate(
            "() => { jupyterapp.commands.execute('notebook:export-to-format', {format: 'html'}) }"
        )
        with jupyterlab.page.expect_download() as download:
            jupyterlab.page.locator(".jp-Dialog .jp-mod-accept").click()
        export_page = browser.new_page()
        export_page.route("http*://**", lambda route: route.abort())
        export_page.set_content(download.value.path().read_text(encoding="utf-8"))
        output_area = export_page.locator(".jp-OutputArea")
        expect(output_area.locator("img:visible")).to_have_count(1)
        assert "A still picture (Height: 1; Rate: 1,000)" in output_area.inner_text()
        assert "{" not in output_area.inner_text()
