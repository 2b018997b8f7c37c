"""An IPython start-up file that keeps a learner's kernels within the server's memory limit.

Each open lesson keeps its kernel, and above the limit Linux kills one without a message. Before
each cell, this file checks that enough memory remains for the current lesson. If not, it restarts
idle kernels, least recently used first, and prints their notebooks' names.

Kernels are restarted, not shut down, because without a kernel Run All executes only the first cell.
"""


# Start-up files run in the learner's namespace, so all names are local to this function.
def _register_memory_guard(shell):
    import contextlib
    import json
    import os
    from pathlib import Path

    import psutil
    from jupyter_client import BlockingKernelClient
    from jupyter_core.paths import jupyter_runtime_dir

    limit_bytes = int(os.environ.get("MEM_LIMIT", 2e9))  # Binder and JupyterHub set MEM_LIMIT
    max_lesson_bytes = 1.55e9  # peak memory of the largest lesson, including TensorFlow
    max_unused_kernel_bytes = 0.08e9  # upper bound for a kernel that has executed nothing
    timeout_seconds = 120

    kernel_process = psutil.Process()
    server_process = psutil.Process(os.getppid())
    runtime_directory = Path(jupyter_runtime_dir())
    server_info_path = runtime_directory / f"jpserver-{server_process.pid}.json"
    if not server_info_path.exists():  # terminal IPython, or a notebook executed by a script
        return

    def request_api(method, endpoint):
        import requests

        server_info = json.loads(server_info_path.read_text())
        token = server_info["token"] or os.environ.get("JUPYTERHUB_API_TOKEN")
        with requests.Session() as session:
            session.trust_env = False  # ignore proxy settings
            session.headers["Authorization"] = f"token {token}"
            url = f"{server_info['url']}api/{endpoint}"
            response = session.request(method, url, timeout=timeout_seconds)
        response.raise_for_status()
        return response.json()

    def iterate_other_processes():
        """Yield the command line and unshared bytes of the server and of each other kernel."""
        for process in {server_process, *server_process.children()} - {kernel_process}:
            with contextlib.suppress(psutil.NoSuchProcess):
                memory_info = process.memory_info()
                yield " ".join(process.cmdline()), memory_info.rss - memory_info.shared

    def exceeds_memory_limit(reserved_bytes):
        """Return whether the limit is exceeded if this kernel uses at least `reserved_bytes`."""
        other_process_bytes = sum(byte_count for _, byte_count in iterate_other_processes())
        return (
            other_process_bytes + max(reserved_bytes, kernel_process.memory_info().rss)
            > limit_bytes
        )

    def restart_kernel(kernel_id):
        client = BlockingKernelClient()
        client.load_connection_file(runtime_directory / f"kernel-{kernel_id}.json")
        client.start_channels(iopub=False, stdin=False, hb=False, control=False)
        # A closed panel displays its static snapshot instead of unresponsive sliders.
        close_widgets_code = "import ipywidgets; ipywidgets.Widget.close_all()"
        client.execute(close_widgets_code, silent=True, reply=True, timeout=timeout_seconds)
        request_api("POST", f"kernels/{kernel_id}/restart")
        # An empty request makes the new kernel publish its idle status to the notebook's tab.
        client.execute("", silent=True, reply=True, timeout=timeout_seconds)
        client.stop_channels()

    def print_limit_notice(_execution_info):
        shell.events.unregister("pre_run_cell", print_limit_notice)
        print(
            f"This server has {limit_bytes / 1e9:.1f} GB of memory. When that runs short, the "
            "lesson that you used longest ago is\nrestarted. It keeps its code and outputs, but "
            "not its variables: resume it with Run ▸ Run All Cells."
        )

    def restart_idle_kernels(_execution_info):
        if not exceeds_memory_limit(max_lesson_bytes):
            return
        # A kernel's command line contains its ID, in the name of its connection file.
        used_kernel_commands = " ".join(
            command
            for command, byte_count in iterate_other_processes()
            if byte_count > max_unused_kernel_bytes
        )
        sessions = request_api("GET", "sessions")
        for session in sorted(sessions, key=lambda session: session["kernel"]["last_activity"]):
            kernel_id = session["kernel"]["id"]
            if kernel_id not in used_kernel_commands:
                continue
            if request_api("GET", f"kernels/{kernel_id}")["execution_state"] != "idle":
                continue
            restart_kernel(kernel_id)
            print(f"Restarted {Path(session['path']).name} to free memory for this lesson.")
            if not exceeds_memory_limit(max_lesson_bytes):
                return
        # Most lessons stay below max_lesson_bytes, so warn only about actual usage.
        if exceeds_memory_limit(reserved_bytes=0):
            print("Memory is short. Let other lessons finish, or shut down their kernels.")

    shell.events.register("pre_run_cell", print_limit_notice)
    shell.events.register("pre_run_cell", restart_idle_kernels)


_register_memory_guard(get_ipython())  # noqa: F821
