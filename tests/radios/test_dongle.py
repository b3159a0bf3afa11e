"""Debian's own rtl_tcp and SoapyRTLSDR, over the simulated dongle beside this file."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support.chain import LOOK, free_port, wait_for_socket
from support.peers import peer_program, start_peer
from support.radios import Heard, running
from support.shared import require

from streamdet.sources.open import open_source

BUFFER = 131_072


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """In which Debian's programs find the simulated dongle."""
    library = tmp_path_factory.mktemp("dongle") / "dongle.so"
    build = ["-x", "c", "-shared", "-fPIC", Path(__file__).with_name("dongle.c"), "-o", library]
    subprocess.run([peer_program("g++"), *build], check=True)
    return {"LD_PRELOAD": str(library)}


@pytest.fixture
def soapy(environment, tmp_path):
    """Runs a command in the Python that has SoapySDR, and gives its exit code and messages."""
    modules = Path("/usr/lib").glob("*/SoapySDR/modules*/librtlsdrSupport.so")
    require(module := next(modules, None), "SoapyRTLSDR is not installed: run .ci/peers")
    # No other driver is loaded, since some search the network for devices.
    env = environment | {"SOAPY_SDR_ROOT": str(tmp_path), "SOAPY_SDR_PLUGIN_PATH": str(module)}

    def run(*arguments):
        options = {"module": "SoapySDR", "env": env, "stderr": subprocess.PIPE}
        with start_peer("-m", "streamdet", *arguments, **options) as process:
            _, messages = process.communicate(timeout=600)
        return process.returncode, messages

    return run


def told(messages):
    """The last value of each setting that reached the dongle."""
    lines = (line.split()[1:] for line in messages.splitlines() if line.startswith("dongle:"))
    return {name: int(value) for name, value in lines}


def test_soapy_gives_no_false_gaps_and_passes_every_setting_on(soapy, tmp_path):
    path = tmp_path / "heard.sigmf-meta"
    options = "direct_samp=2&bandwidth=1.5M&gain.TUNER=20&antenna=RX&stream.bufflen=131072"
    spec = f"soapy:driver=rtlsdr,biastee=1?{options}&stream.buffers=200"
    flags = ("--frequency", "433M", "--ppm", 7, "--duration", 4 * BUFFER, "--to", path)
    code, messages = soapy("play", spec, *flags)
    assert code == 0, messages
    meta = json.loads(path.read_text())
    assert meta["global"]["core:sample_rate"] == 2_048_000
    assert [capture["core:frequency"] for capture in meta["captures"]] == [433e6]
    numbers = np.fromfile(path.with_suffix(".sigmf-data"), np.complex64).real * 128
    np.testing.assert_allclose(numbers - numbers[0], np.arange(4 * BUFFER) // 65_536, atol=0.01)
    wanted = {"bias_tee": 1, "direct_sampling": 2, "tuner_bandwidth": 1_500_000, "ppm": 7}
    assert told(messages).items() >= (wanted | {"tuner_gain_mode": 1, "tuner_gain": 200}).items()


def test_soapy_needs_no_rate_for_options_in_hertz(soapy):
    flags = ("--max-offset", "2k", "--duration", "10ms")
    code, messages = soapy("detect", "soapy:driver=rtlsdr", *LOOK, *flags)
    assert code == 0, messages
    assert "20,480 samples" in messages


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("bias_tee=on", "biastee"),
        ("biastee=maybe", "true, false"),
        ("antenna=B", "it has RX"),
        ("gain.TUNER=80", "0 to 49.6"),
    ],
)
def test_soapy_refuses_what_the_driver_would_ignore(soapy, option, words, tmp_path):
    code, messages = soapy("play", f"soapy:driver=rtlsdr?{option}", "--to", tmp_path / "a.cf32")
    assert code == 1 and words in messages


def test_rtl_tcp_takes_the_settings_and_no_sample_predates_them(environment):
    port = free_port()
    line = [peer_program("rtl_tcp"), "-a", "127.0.0.1", "-p", str(port)]
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with running(line, env=os.environ | environment, **pipes) as server:
        wait_for_socket(server, "LISTEN", port)
        spec = f"rtl_tcp://127.0.0.1:{port}?bias_tee=on&direct_sampling=q"
        heard = Heard(open_source(spec, frequency_hz=7e6, rate_hz=1.024e6), 2 * BUFFER)
        server.kill()
        settings = told(server.stderr.read())
    assert settings.items() >= {"bias_tee": 1, "direct_sampling": 2}.items()
    assert heard.records == []
    assert set(heard.samples.imag * 128 + 128) == {7}
