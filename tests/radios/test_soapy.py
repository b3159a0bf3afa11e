"""Through SoapySDR's real binding, with the scripted driver beside this file and no other."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from support.peers import peer_program, peer_python, run_peer
from support.shared import CHECKOUT, require

from streamdet.sources.soapy import open_soapy
from streamdet.stream import InputError

READER = """
import json, sys, msgspec
from streamdet.sources import radio, soapy
from streamdet.stream import InputError
from support.radios import Heard

radio.STALL_S = 1.0
spec, end, settings = json.loads(sys.argv[1])
try:
    source = soapy.open_soapy(spec, **settings)
    info = source.info
    heard = Heard(source, end)
except InputError as error:
    print(json.dumps({"error": str(error)}))
else:
    rows = heard.samples.reshape(len(heard.indices), -1)
    print(json.dumps({
        "tuning": [info.rate_hz, info.frequency_hz],
        "records": [list(record.values()) for record in msgspec.to_builtins(heard.records)],
        "index_errors": sorted(set((rows.real - heard.indices[:, None]).ravel().tolist())),
        "settings": sorted(set(map(tuple, rows.imag.tolist()))),
    }))
"""


@pytest.fixture(scope="module")
def hear(tmp_path_factory):
    peer_python("SoapySDR")
    require(Path("/usr/include/SoapySDR").exists(), "libsoapysdr-dev is absent: run .ci/peers")
    root = tmp_path_factory.mktemp("soapy")
    source = Path(__file__).with_name("soapy_driver.cpp")
    build = ["-shared", "-fPIC", source, "-lSoapySDR", "-o", root / "scripted.so"]
    subprocess.run([peer_program("g++"), *build], check=True)
    env = {
        "SOAPY_SDR_ROOT": str(root),
        "SOAPY_SDR_PLUGIN_PATH": str(root),
        "PYTHONPATH": str(CHECKOUT / "tests"),
    }

    def hear(arguments, end, **settings):
        settings = {"rate_hz": 2.4e6, "frequency_hz": 1e8} | settings
        request = json.dumps([f"soapy:driver=scripted,{arguments}", end, settings])
        return json.loads(run_peer("-c", READER, request, module="SoapySDR", env=env))

    return hear


def test_two_channels_get_the_settings_and_a_timeout_is_no_loss(hear):
    heard = hear("script=stts,clock=1", 2000, channels=2, gain_db=20, ppm=3)
    assert (heard["records"], heard["index_errors"]) == ([], [0])
    assert heard["settings"] == [[3020.5, 3021.5]]  # the half shows that their phase is aligned


def test_the_clock_counts_what_overflows_and_silent_drops_lose(hear):
    heard = hear("script=ssoosj,clock=1", 5500)
    assert heard["records"] == [["gap", 2000, 1000], ["gap", 4000, 500]]
    assert heard["index_errors"] == [0]


def test_a_jump_in_the_stamps_for_which_no_time_has_passed_is_no_loss(hear):
    heard = hear("script=sscsj,clock=1", 5500)
    assert (heard["records"], heard["index_errors"]) == ([["gap", 4000, 500]], [0])


def test_more_gain_is_more_on_a_device_whose_stages_are_reductions(hear):
    for gain_db, reached in ((5, 5), (30, 30), (60, 48)):
        assert hear("script=s,clock=0,reductions=1", 1000, gain_db=gain_db)["settings"] == [
            [reached]
        ]
    assert hear("script=s,clock=0,reductions=1?gain.IFGR=50&gain.rfgr=2", 1000)["settings"] == [
        [16]
    ]


def test_an_overflow_without_a_clock_is_a_gap_of_unknown_size(hear):
    assert hear("script=soos,clock=0", 2000)["records"] == [["gap", 1000, None]]


@pytest.mark.parametrize("trouble", ["e", "t" * 12])
def test_an_error_or_a_stall_reopens_the_device(hear, trouble):
    assert hear(f"script=s{trouble}s,clock=1", 2000)["records"] == [["gap", 1000, None]]


def test_the_rate_that_the_hardware_chose_is_known_from_the_start(hear):
    heard = hear("script=s,clock=0", 1000, rate_hz=1_234_567)
    assert (heard["tuning"], heard["records"]) == ([1_235_000, 1e8], [])


def test_a_missing_device_or_channel_is_named(hear):
    assert "cannot open soapy:" in hear("clock=0", 1)["error"]
    assert "2 channels" in hear("script=s,clock=0", 1, channels=3)["error"]


def test_a_frequency_that_the_driver_ignores_is_an_error(hear):
    assert "cannot reach 2.4 GHz" in hear("script=s,clock=0", 1, frequency_hz=2.4e9)["error"]


def test_a_python_without_the_binding_is_told_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "SoapySDR", None)
    with pytest.raises(InputError, match="python3-soapysdr"):
        open_soapy("soapy:driver=scripted")
