"""The kernel cache, as separate runs of a small program see it."""

import os
import subprocess
import sys

import pytest

CALLEE = """
from constants import FACTOR
from streamdet.compiled.jit import step

@step
def scaled(x):
    return FACTOR * x
"""
PROGRAM = """
import sys
from callee import scaled
from streamdet.compiled.jit import kernel

@kernel
def answer(x):
    return scaled(x) + 1

print(answer(10), answer(0.5), "scipy.linalg" in sys.modules)
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "constants.py").write_text("FACTOR = 2")
    (tmp_path / "callee.py").write_text(CALLEE)
    (tmp_path / "program.py").write_text(PROGRAM)
    return tmp_path


def run(folder, before=""):
    """The words that the program prints, and its messages."""
    cache = str(folder / "cache")
    result = subprocess.run(
        [sys.executable, "-B", "-c", f"{before}\nimport program"],
        cwd=folder,
        env=os.environ | dict.fromkeys(("NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"), cache),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.split(), result.stderr


def test_compiles_once_and_again_when_a_callee_or_constant_changes(folder):
    printed, messages = run(folder)
    assert printed[:2] == ["21", "2.0"]
    assert messages.count("compiling") == len(messages.splitlines()) == 1

    assert run(folder) == (["21", "2.0", "False"], "")

    (folder / "callee.py").write_text(CALLEE.replace("* x", "* 2 * x"))
    printed, messages = run(folder)
    assert printed[:2] == ["41", "3.0"]
    assert "compiling" in messages

    (folder / "constants.py").write_text("FACTOR = 3")
    assert run(folder)[0][:2] == ["61", "4.0"]


def test_damaged_files_are_replaced(folder):
    run(folder)
    cut, emptied = folder.rglob("*.nbc")
    cut.write_bytes(cut.read_bytes()[:-100])
    emptied.write_bytes(b"")
    assert run(folder)[0][:2] == ["21", "2.0"]
    assert run(folder)[1] == ""


def test_works_with_no_folder_to_write_in(folder):
    # Unlike a lack of permission, a file in the folder's place also stops the superuser.
    (folder / "cache").touch()
    (folder / "__pycache__").touch()
    printed, messages = run(folder)
    assert printed[:2] == ["21", "2.0"]
    assert "NUMBA_CACHE_DIR" in messages


def test_works_when_the_disk_is_full(folder):
    pytest.importorskip("resource")
    printed, messages = run(folder, "import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (99, 99))")
    assert printed[:2] == ["21", "2.0"]
    assert "not kept" in messages
    assert [path for path in (folder / "cache").rglob("*") if path.is_file()] == []
