"""Memory use with lessons left open: python -m tools.benchmarks.binder [--no-guard] [00 01 ...]

Runs the lessons one after another in JupyterLab, with binder/make_room.py installed, and closes
none. Reports the peak total proportional set size (PSS) of the server and its kernels. Other
TensorFlow processes would lower the PSS of shared libraries, so run it alone. Linux only.
"""

import argparse
import contextlib
import shutil
import tempfile
import threading
from pathlib import Path

import psutil

from tools.jupyterlab import JupyterLabPage, launch_chromium, run_server
from tools.lessons import kernel

SAMPLE_INTERVAL_SECONDS = 0.5


def sample_memory(server: psutil.Process, pss_samples: list[int], stop: threading.Event) -> None:
    """Append the total PSS in bytes of `server` and its descendants until `stop` is set."""
    while not stop.wait(SAMPLE_INTERVAL_SECONDS):
        with contextlib.suppress(psutil.NoSuchProcess):
            processes = [server, *server.children(recursive=True)]
            pss_samples.append(sum(process.memory_full_info().pss for process in processes))


def find_restarted_lessons(jupyterlab: JupyterLabPage) -> list[str]:
    """Return the notebooks whose restart the memory guard reported in the active notebook."""
    outputs = [output for cell in jupyterlab.get_cells() for output in cell.get("outputs", [])]
    lines = [line for output in outputs for line in output.get("text", "").splitlines()]
    return [line.split()[1] for line in lines if line.startswith("Restarted")]


def benchmark_lessons(
    jupyterlab: JupyterLabPage, server_pid: int, notebook_paths: list[str]
) -> None:
    """Run each notebook, and print the peak memory during its run."""
    pss_samples: list[int] = []
    stop_event = threading.Event()
    threading.Thread(
        target=sample_memory,
        args=(psutil.Process(server_pid), pss_samples, stop_event),
        daemon=True,
    ).start()
    print("| Lesson | Peak, MB | Lessons restarted |\n|---|---|---|")
    for path in notebook_paths:
        pss_samples.clear()
        jupyterlab.open_document(path)
        jupyterlab.run_all()
        restarted_lessons = ", ".join(find_restarted_lessons(jupyterlab))
        print(f"| {path} | {max(pss_samples) / 1e6:.0f} | {restarted_lessons} |", flush=True)
    stop_event.set()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lessons", nargs="*", default=["00", "01", "02", "03"])
    parser.add_argument("--no-guard", action="store_true", help="do not install make_room.py")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as home_directory, launch_chromium() as browser:
        startup_directory = Path(home_directory, "ipythondir/profile_default/startup")
        startup_directory.mkdir(parents=True)
        if not args.no_guard:
            shutil.copy(kernel.PROJECT_ROOT / "binder/make_room.py", startup_directory)
        with run_server(Path(home_directory)) as server:
            notebook_paths = [
                f"{script.stem}.ipynb" for script in kernel.find_scripts(args.lessons)
            ]
            benchmark_lessons(JupyterLabPage(browser, server), server["pid"], notebook_paths)


if __name__ == "__main__":
    main()
