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


def zero_a_page(code):
    return code[:4096] + bytes(4096) + code[8192:]


def flip_a_bit(code):
    at = code.index(b"\x7fELF" if b"\x7fELF" in code else code[200:204]) + 70
    return code[:at] + bytes([code[at] ^ 1]) + code[at + 1 :]


@pytest.mark.parametrize(
    "damages", [(lambda code: code[:-100], lambda _: b""), (zero_a_page, flip_a_bit)]
)
def test_damaged_files_are_replaced(folder, damages):
    run(folder)
    for path, damage in zip(folder.rglob("*.kernel"), damages, strict=True):
        path.write_bytes(damage(path.read_bytes()))
    damaged = {path.read_bytes() for path in folder.rglob("*.kernel")}
    assert run(folder)[0][:2] == ["21", "2.0"]
    assert not damaged & {path.read_bytes() for path in folder.rglob("*.kernel")}
    assert run(folder)[1] == ""


def test_a_source_that_changes_after_its_import_leaves_no_stale_code(folder):
    upgrade = "import callee, pathlib; pathlib.Path('constants.py').write_text('FACTOR = 3')"
    assert run(folder, upgrade)[0][:2] == ["21", "2.0"]
    assert run(folder)[0][:2] == ["31", "2.5"]


def test_a_new_kernel_can_call_one_from_the_cache(folder):
    run(folder)
    caller = "import program; print(program.kernel(lambda x: 2 * program.answer(x))(10))"
    (folder / "caller.py").write_text(caller)
    assert run(folder, "import caller")[0][-1] == "42"


def test_other_imports_and_comments_cause_no_compiling(folder):
    run(folder)
    (folder / "callee.py").write_text("# A comment.\n" + CALLEE)
    assert run(folder, "import streamdet.dsp.fft, streamdet.subspace.multiply")[1] == ""


# Renames a private attribute in all of numba's source, as a new release might.
RENAME = """
from importlib.machinery import SourceFileLoader
import re

def get_code(loader, name, original=SourceFileLoader.get_code):
    if name not in ("numba.core.codegen", "numba.core.compiler", "numba.core.dispatcher"):
        return original(loader, name)
    return compile(re.sub({!r}, {!r}, loader.get_source(name)), loader.path, "exec")

SourceFileLoader.get_code = get_code
"""


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (r"\._cache\b", "._store", "has no CPUDispatcher._cache"),
        (r"def _rebuild\(cls, target", "def _load(cls, target", "has no CompileResult._rebuild"),
        ("_optimize_final_module", "_optimise", "has no JITCodeLibrary._optimize_final_module"),
        (r"self\._optimize_final_module\(\)", "", "does not call _optimize_final_module"),
    ],
)
def test_a_change_to_numbas_private_names_is_an_error(folder, old, new, message):
    if "_rebuild" in old:
        run(folder)
    with pytest.raises(AssertionError, match=f"cannot work with numba .*, which {message}"):
        run(folder, RENAME.format(old, new))


def test_builds_of_one_nested_function_from_separate_runs_stay_apart(folder):
    (folder / "program.py").write_text(
        "from streamdet.compiled.jit import kernel\n"
        "from __main__ import factors\n"
        "def times(factor):\n"
        "    return kernel(lambda x: factor * x)\n"
        "kernels = [times(factor) for factor in factors]\n"
        "print(*(each(1) for each in kernels * 2))"
    )
    run(folder, "factors = [2]")
    run(folder, "factors = [3]")
    assert run(folder, "factors = [2, 3]")[0] == ["2", "3", "2", "3"]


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
