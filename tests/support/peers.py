"""Debian's GNU Radio, SoapySDR and rtl_433, which `.ci/peers` installs."""

import os
import shutil
import subprocess
from functools import cache

from support.shared import CHECKOUT, require

PEER_PYTHON = CHECKOUT / ".venv-gnuradio" / "bin" / "python"


@cache
def _importable(module):
    code = f"import importlib.util as u; raise SystemExit(u.find_spec({module!r}) is None)"
    return PEER_PYTHON.exists() and subprocess.run([PEER_PYTHON, "-c", code]).returncode == 0


def peer_python(module="gnuradio"):
    """The Python that imports both streamdet and a system module; skips the test if none does."""
    require(_importable(module), f"no Python with {module} at .venv-gnuradio: run .ci/peers")
    return str(PEER_PYTHON)


def peer_program(name):
    """The path of an installed program; skips the test if there is none."""
    path = shutil.which(name)
    require(path, f"{name} is not installed: run .ci/peers")
    return path


def start_peer(*arguments, module="gnuradio", env=None, **popen):
    """Start that Python on a script, or on "-c" and code. Its stdout is a text pipe."""
    command = [peer_python(module), *map(str, arguments)]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"} | (env or {})
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment, **popen)


def run_peer(*arguments, timeout=600, **options):
    """Run that Python to its end, which must be a success, and return what it printed."""
    with start_peer(*arguments, **options) as process:
        try:
            printed, _ = process.communicate(timeout=timeout)
        finally:
            process.kill()
    assert process.returncode == 0, printed
    return printed
