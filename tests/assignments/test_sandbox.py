"""The error message for each cause of a bubblewrap startup failure."""

import sys

import pytest

from gflowlab.assignments import sandbox

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses a shell script")


@pytest.mark.parametrize(
    ("apparmor_setting", "expected"),
    [("1\n", "apparmor_parser --replace"), ("0\n", "containers"), (None, "containers")],
)
def test_bubblewrap_startup_error_includes_hint(tmp_path, monkeypatch, apparmor_setting, expected):
    bwrap_path = tmp_path / "bwrap"
    bwrap_path.write_text("#!/bin/sh\necho 'setting up uid map: Permission denied' >&2\nexit 1\n")
    bwrap_path.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(sandbox, "APPARMOR_RESTRICTION", tmp_path / "sysctl")
    if apparmor_setting is not None:
        (tmp_path / "sysctl").write_text(apparmor_setting)
    with pytest.raises(sandbox.SandboxError, match=expected) as error:
        sandbox.build_sandbox_command(tmp_path, [])
    assert "uid map: Permission denied" in str(error.value)
    assert "apt install" not in str(error.value)
