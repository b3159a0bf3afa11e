"""A signal ends any job, and a job that is too large is refused."""

import signal
import subprocess
import sys

import pytest
from support.chain import LOOK, PATIENCE_S, command, started

# Like a kernel, the hash runs for many minutes without the GIL and never looks for a signal.
STUCK = """
import hashlib, sys
from concurrent.futures import ThreadPoolExecutor
from streamdet import __main__
from streamdet.flow.stages import Stage

def compute():
    print("computing", file=sys.stderr)
    hashlib.pbkdf2_hmac("sha512", b"", b"", 2**31 - 1)

pool, in_thread = ThreadPoolExecutor(1), sys.argv.pop() == "thread"
Stage.process = lambda *_: pool.submit(compute).result() if in_thread else compute()
__main__.main()
"""


@pytest.mark.parametrize(("where", "number"), [("main", signal.SIGTERM), ("thread", signal.SIGINT)])
def test_a_signal_ends_a_long_computation(tmp_path, where, number):
    line = [sys.executable, "-c", STUCK, "play", "sim:", "--to", tmp_path / "x.cf32", where]
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert "computing\n" in process.stderr
            process.send_signal(number)
            assert process.wait(PATIENCE_S / 5) == 128 + number
        finally:
            process.kill()


def test_a_signal_ends_a_write_to_a_full_pipe():
    with started("play", "sim:", "--to", "-", text=False) as process:
        process.stdout.read(1)
        process.terminate()
        assert process.wait(PATIENCE_S / 5) == 143


def test_the_detector_refuses_too_many_channels(tmp_path, capsys):
    (path := tmp_path / "x.cf32").write_bytes(bytes(8 * 65 * 10))
    assert command("detect", path, "--channels", 65, *LOOK) == 1
    assert "at most 64" in capsys.readouterr().err
