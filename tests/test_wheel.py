"""The wheel holds every file of the package, and works away from the checkout."""

import os
import subprocess
import sys
from zipfile import ZipFile

from hatchling.builders.wheel import WheelBuilder
from support.chain import free_port
from support.shared import CHECKOUT

USE_IT = """
import sys, urllib.request
import streamdet
from streamdet.cli.main import execute
from streamdet.web.server import serve

assert streamdet.__file__.startswith(sys.argv[1]) and streamdet.InputError
assert execute(["signals", "ble"]) == 0
with serve(sys.argv[2]):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for name in ("", "main.js", "style.css"):
        assert direct.open(f"http://127.0.0.1:{sys.argv[2]}/{name}").read()
"""


def test_the_wheel_is_whole_and_has_the_page_and_the_catalogue(tmp_path):
    (wheel,) = WheelBuilder(str(CHECKOUT)).build(directory=str(tmp_path), versions=["standard"])
    with ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
        packed = {name for name in archive.namelist() if name.startswith("streamdet/")}
    files = (path.relative_to(CHECKOUT) for path in CHECKOUT.glob("streamdet/**/*.*"))
    assert packed == {path.as_posix() for path in files if "__pycache__" not in path.parts}
    subprocess.run(
        [sys.executable, "-c", USE_IT, tmp_path, str(free_port())],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path / "site")},
        check=True,
    )
