"""The virtual environment that demo.py and test.py make for themselves in the checkout."""

import os
import subprocess
import sys
import venv
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent


def prepare(name, extras=""):
    """The Python of an environment with streamdet in it. A second call needs no network."""
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("streamdet needs Python 3.11 or later; this is " + sys.version.split()[0])
    folder = CHECKOUT / name
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    # Written last, so that an interrupted set-up starts again.
    receipt = folder / "installed.txt"
    wanted = f"{CHECKOUT} {extras}\n".encode() + (CHECKOUT / "pyproject.toml").read_bytes()
    if python.exists() and receipt.exists() and receipt.read_bytes() == wanted:
        return python
    print(f"Installing streamdet and what it needs in {folder}", file=sys.stderr, flush=True)
    try:
        venv.create(folder, clear=True, symlinks=os.name != "nt", with_pip=True)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"cannot make {folder}: {error} (Debian and Ubuntu need the python3-venv package)")
    run(
        python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "-e", "." + extras
    )
    receipt.write_bytes(wanted)
    return python


def run(*command):
    """Run a command in the checkout. If it fails, end with its exit code."""
    with subprocess.Popen(command, cwd=CHECKOUT) as process:
        try:
            process.wait()
        except KeyboardInterrupt:  # the command has had it too, and cleans up after itself
            process.wait()
            sys.exit(130)
    if process.returncode:
        sys.exit(process.returncode)
