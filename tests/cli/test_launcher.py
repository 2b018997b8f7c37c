"""The JupyterLab server that `gflowlab` starts."""

import importlib.metadata
import json
import os
import subprocess
import sys
import time
import urllib.request

import psutil
import pytest

from gflowlab.cli import course, launcher

STARTUP_TIMEOUT_SECONDS = 120


@pytest.fixture(scope="module")
def server_info(tmp_path_factory):
    """A running server, for a user who has registered another kernel as "python3"."""
    home_directory = tmp_path_factory.mktemp("home")
    kernel_directory = home_directory / "data/kernels/python3"
    kernel_directory.mkdir(parents=True)
    kernel_spec = {"argv": ["another-python"], "display_name": "Other", "language": "python"}
    (kernel_directory / "kernel.json").write_text(json.dumps(kernel_spec))
    environment = os.environ | {
        "JUPYTER_PATH": str(home_directory / "data"),
        "JUPYTER_DATA_DIR": str(home_directory / "data"),
        "JUPYTER_RUNTIME_DIR": str(home_directory / "runtime"),
        "JUPYTER_CONFIG_DIR": str(home_directory / "config"),
    }
    del environment["GFLOWLAB_XLA_CACHE"]
    code = "from gflowlab.cli import main; main()"
    options = ["--dir", str(home_directory / "copies"), "--no-browser", "--allow-root", "--port=0"]
    process = subprocess.Popen([sys.executable, "-c", code, *options], env=environment)
    try:
        deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
        # The server writes the .html file after the .json file.
        while not list(home_directory.glob("runtime/*.html")):
            assert process.poll() is None and time.monotonic() < deadline
            time.sleep(0.1)
        yield json.loads(next(home_directory.glob("runtime/jpserver-*.json")).read_text())
    finally:
        process.terminate()
        process.wait(30)


def send_request(server_info, path, body=None):
    headers = {"Authorization": f"token {server_info['token']}"}
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    return opener.open(urllib.request.Request(server_info["url"] + path, body, headers))


def test_server_is_local_and_requires_token(server_info):
    assert server_info["hostname"] == "localhost"
    assert server_info["token"]


def test_server_opens_tour_with_reload_extension(server_info):
    response = send_request(server_info, "")
    assert response.url.split("?")[0].endswith("/lab/tree/00_tour.ipynb")
    assert b"gflowlab-reload" in response.read()


def test_server_lists_synced_lesson_copies(server_info):
    entries = json.load(send_request(server_info, "api/contents"))["content"]
    expected_names = {path.name for path in course.LESSONS_DIRECTORY.glob("*.ipynb")} | {"docs"}
    assert {entry["name"] for entry in entries} == expected_names


def test_kernel_uses_this_environment_and_xla_cache(server_info):
    kernel_specs = json.load(send_request(server_info, "api/kernelspecs"))["kernelspecs"]
    assert kernel_specs["python3"]["spec"]["argv"][0] == sys.executable
    send_request(server_info, "api/kernels", body=b'{"name": "python3"}')
    # `process_iter` tolerates the server's short-lived children, which may exit at any time.
    [kernel_process] = [
        process
        for process in psutil.process_iter(["ppid", "cmdline"], ad_value=[])
        if process.info["ppid"] == server_info["pid"]
        and "ipykernel_launcher" in process.info["cmdline"]
    ]
    assert kernel_process.environ()["GFLOWLAB_XLA_CACHE"] == "1"


def test_launch_rejects_ipywidgets_7(tmp_path, monkeypatch):
    monkeypatch.setattr(importlib.metadata, "version", lambda name: "7.7.1")
    with pytest.raises(SystemExit, match='pip install "ipywidgets>=8.1"'):
        launcher.launch_jupyterlab(tmp_path, [])
