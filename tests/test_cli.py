import subprocess
import sys
from pathlib import Path

from processes import command


def test_output_to_a_full_disk_fails_with_one_line(require):
    require(Path("/dev/full").exists(), "needs /dev/full")
    with Path("/dev/full").open("w") as full:
        result = subprocess.run(
            command("--version"), stdout=full, stderr=subprocess.PIPE, text=True
        )
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert "No space left" in line


def test_help_loads_no_heavy_library():
    code = "import sys, streamdiar.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "scipy", "av", "onnxruntime", "starlette", "nats"} & set(loaded)


def status_and_imports(*words):
    python, *arguments = command(*words)
    result = subprocess.run([python, "-Ximporttime", *arguments], capture_output=True, text=True)
    return result.returncode, {line.split()[-1] for line in result.stderr.splitlines()}


def test_listen_does_not_wait_for_pydantic_to_load(tmp_path):
    status, loaded = status_and_imports("listen", "nowhere", "--all", "--cursor", tmp_path / "c")
    assert status == 2 and "zmq" in loaded
    assert not {"pydantic", "rich", "numpy"} & loaded


def test_a_report_does_not_wait_for_the_engine_to_load(tmp_path):
    status, loaded = status_and_imports("report", "--state", tmp_path)
    assert status == 0 and "sqlite3" in loaded
    assert not {"numpy", "scipy", "av", "onnxruntime"} & loaded
