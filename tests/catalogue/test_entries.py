"""Each entry against something that we did not write: by plain correlation, and through detect."""

import json
from pathlib import Path

import numpy as np
import py3gpp
import pytest
from lora_phy import LoRaTransmitter
from scipy.signal import correlate, hilbert, resample
from support.captures import read
from support.peers import run_peer
from support.shared import shared_path

import streamdet
from streamdet.catalogue.entry import find, names, read_entry
from streamdet.catalogue.signal import Signal
from streamdet.stream import StreamInfo

PACKETS = 6


def templates(spec, rate_hz, is_complex=True):
    return Signal(spec).fit(StreamInfo(is_complex=is_complex, rate_hz=rate_hz)).templates


def matches(samples, template):
    """The normalised correlation at each position."""
    energy = correlate(abs(samples) ** 2, np.ones(len(template)), "valid")
    products = abs(correlate(samples, template, "valid"))
    return products / np.sqrt(np.maximum(energy, 1e-6 * energy.max())) / np.linalg.norm(template)


def check(folder, packet, spec, name, rate_hz, *, least, snr_db, offset_hz=0, audio=False):
    """The named template fits the packet, and detect reports each copy once, under that name."""
    if audio:
        packet = np.angle(packet[1:] * packet[:-1].conj())
    fit = matches(packet, templates(spec, rate_hz, not audio)[name])
    assert fit.max() > least
    check_detected(
        folder, packet, spec, name, rate_hz, fit.argmax(), snr_db=snr_db, offset_hz=offset_hz
    )


def check_detected(folder, packet, spec, name, rate_hz, start, *, snr_db, offset_hz=0):
    """Each copy is reported once, at this place in the packet. A real one is audio."""
    audio = not np.iscomplexobj(packet)
    rng, period = np.random.default_rng(1), 4 * len(packet) + 3001
    samples = rng.normal(0, 0.5**0.5, (period * (PACKETS + 2), 2)) @ [1, 1j]
    starts = period * np.arange(1, PACKETS + 1)
    gain = 10 ** (snr_db / 20) / np.sqrt(np.mean(abs(packet) ** 2) * (1 + audio))
    for at in starts:
        phase = 1 if audio else np.exp(2j * np.pi * rng.random())
        samples[at : at + len(packet)] += gain * phase * packet
    samples *= np.exp(2j * np.pi * offset_hz / rate_hz * np.arange(len(samples)))
    np.save(folder / "x.npy", samples.real.astype("f4") if audio else samples.astype("c8"))
    found = list(streamdet.scan(folder / "x.npy", signal=spec, rate_hz=rate_hz))
    assert [hit.template for hit in found] == [name] * PACKETS
    assert np.allclose([hit.sample for hit in found], starts + start, rtol=0, atol=4)


@pytest.fixture(scope="module")
def sent(tmp_path_factory):
    path = tmp_path_factory.mktemp("modulated") / "packets.npz"
    run_peer(Path(__file__).with_name("modulators.py"), path)
    return dict(np.load(path))


@pytest.mark.parametrize("level", [0, 1])
def test_ais(level, sent, tmp_path):
    packet, name = sent[f"ais {1 - level}"], f"ais:level={level}"
    check(tmp_path, packet, "ais", name, 48e3, least=0.97, snr_db=6, offset_hz=1500)


@pytest.mark.parametrize("baud", [512, 1200, 2400])
def test_pocsag_on_a_carrier(baud, sent, tmp_path):
    packet, name = sent[f"pocsag {baud}"], f"pocsag:baud={baud}"
    check(tmp_path, packet, "pocsag", name, 38400, least=0.97, snr_db=6, offset_hz=-1700)


def test_rs41_on_a_carrier(sent, tmp_path):
    check(tmp_path, sent["rs41 2400"], "rs41", "rs41", 48e3, least=0.95, snr_db=3, offset_hz=4000)


def test_rs41_with_a_smaller_deviation(sent, tmp_path):
    """rs1729's decoder takes the modulation index for 0.8 or 1."""
    start = matches(sent["rs41 2400"], templates("rs41", 48e3)["rs41"]).argmax()
    check_detected(tmp_path, sent["rs41 1900"], "rs41", "rs41", 48e3, start, snr_db=6)


@pytest.mark.parametrize("sps", [11, 14])
@pytest.mark.parametrize("deviation_khz", [40, 50, 80])
def test_wmbus_at_the_ends_of_its_tolerances(sps, deviation_khz, sent, tmp_path):
    packet = sent[f"wmbus {sps} {deviation_khz}"]
    check_detected(tmp_path, packet, "wmbus", "wmbus", 1.232e6, 0, snr_db=10, offset_hz=50e3)


def test_ais_audio(sent, tmp_path):
    name = "ais:level=0 or ais:level=1"
    check(tmp_path, sent["ais 0"], "ais", name, 48e3, least=0.95, snr_db=10, audio=True)


@pytest.mark.parametrize(("index", "least"), [(0.45, 0.92), (0.5, 0.97), (0.55, 0.92)])
def test_ble(index, least, sent, tmp_path):
    check(tmp_path, sent[f"ble {index}"], "ble", "ble", 4e6, least=least, snr_db=8, offset_hz=150e3)


@pytest.mark.parametrize("audio", [False, True])
def test_ccsds(audio, sent, tmp_path):
    packet = np.exp(0.2j * np.cumsum(sent["ccsds"].real)) if audio else sent["ccsds"]
    settings = {"audio": True} if audio else {"offset_hz": -1700}
    check(tmp_path, packet, "ccsds", "ccsds", 48e3, least=0.88, snr_db=8, **settings)


@pytest.mark.parametrize("sync", ["bs-voice", "bs-data", "ms-voice", "ms-data"])
def test_dmr(sync, sent, tmp_path):
    packet, name = sent[f"dmr {sync}"], f"dmr:sync={sync}"
    check(tmp_path, packet, "dmr", name, 48e3, least=0.99, snr_db=10, offset_hz=900)


def test_dmr_audio(sent, tmp_path):
    name = "dmr:sync=bs-voice or dmr:sync=bs-data"
    check(tmp_path, sent["dmr bs-data"], "dmr", name, 48e3, least=0.98, snr_db=15, audio=True)


@pytest.mark.parametrize(("deviation_hz", "least"), [(1620, 0.85), (1800, 0.97), (1980, 0.85)])
def test_p25(deviation_hz, least, sent, tmp_path):
    packet = sent[f"p25 {deviation_hz}"]
    check(tmp_path, packet, "p25", "p25", 48e3, least=least, snr_db=10, offset_hz=-900)


def test_p25_audio(sent, tmp_path):
    check(tmp_path, sent["p25 1800"], "p25", "p25", 48e3, least=0.97, snr_db=15, audio=True)


@pytest.mark.parametrize(
    ("spec", "spreading", "rate_hz", "snr_db"), [("lora", 7, 1e6, -8), ("lora:sf=9", 9, 250e3, 0)]
)
def test_lora(spec, spreading, rate_hz, snr_db, tmp_path):
    radio = LoRaTransmitter(spreading, 125e3, rate_hz, preamble_len=8)
    packet = radio.modulate(radio.encode(np.arange(4, dtype=np.uint8)))
    check(tmp_path, packet, spec, spec, rate_hz, least=0.999, snr_db=snr_db, offset_hz=11e3)


@pytest.mark.parametrize("cell", [0, 1, 2])
def test_nr(cell, tmp_path):
    grid = np.random.default_rng(2).choice([1, 1j, -1, -1j], (240, 4))
    grid[:, 0] = 0
    grid[py3gpp.nrPSSIndices(), 0] = py3gpp.nrPSS(cell)
    packet, _ = py3gpp.nrOFDMModulate(grid=grid, scs=30, SampleRate=15_360_000)
    check(tmp_path, packet, "nr", f"nr:id={cell}", 15.36e6, least=0.999, snr_db=3, offset_hz=9e3)


# From OpenAirInterface's primary_synch.h: the lowest four subcarriers, and the first above 0 Hz.
LTE = [
    [32767, -26120 - 19785j, 11971 - 30502j, -24020 - 22288j, -32402 + 4883j],
    [32767, -31754 - 8086j, -24020 - 22288j, 2448 + 32675j, 31311 - 9659j],
    [32767, -31754 + 8085j, -24020 + 22287j, 2448 - 32676j, 31311 + 9658j],
]


@pytest.mark.parametrize("cell", [0, 1, 2])
def test_lte(cell, tmp_path):
    name = f"lte:id={cell}"
    symbol = templates("lte", 1.92e6)[name]
    spectrum = np.fft.fft(symbol)
    assert np.allclose(32767 * spectrum[[-31, -30, -29, -28, 1]] / spectrum[-31], LTE[cell], atol=2)
    assert np.flatnonzero(abs(spectrum) > 1e-6).tolist() == [*range(1, 32), *range(97, 128)]
    grid = np.zeros((14, 128), complex)
    grid[:, np.r_[1:37, -36:0]] = np.random.default_rng(2).choice([1, 1j, -1, -1j], (14, 72))
    grid[6] = spectrum / abs(spectrum).max()
    packet = np.fft.ifft(grid)[:, np.arange(-9, 128)].ravel()
    check(tmp_path, packet, "lte", name, 1.92e6, least=0.999, snr_db=6, offset_hz=4e3)


# From IS-GPS-200, for each satellite: the first ten chips in octal, and the two stages of G2.
GPS_CHIPS = """1440 1620 1710 1744 1133 1455 1131 1454 1626 1504 1642 1750 1764 1772 1775 1776
1156 1467 1633 1715 1746 1763 1063 1706 1743 1761 1770 1774 1127 1453 1625 1712"""
GPS_STAGES = {7: (1, 8), 31: (3, 8)}


def test_gps_codes_begin_as_tabled():
    starts = [code[:10] > 0 for code in templates("gps:ms=1", 1.023e6).values()]
    assert [f"{start @ 2 ** np.arange(9, -1, -1):o}" for start in starts] == GPS_CHIPS.split()


@pytest.mark.parametrize("prn", GPS_STAGES)
def test_gps(prn, tmp_path):
    g1, g2, chips = [1] * 10, [1] * 10, []
    for _ in range(1023):
        chips.append(1 - 2 * (g1[9] ^ sum(g2[stage - 1] for stage in GPS_STAGES[prn]) % 2))
        g1, g2 = [g1[2] ^ g1[9], *g1[:9]], [sum(g2[i] for i in (1, 2, 5, 7, 8, 9)) % 2, *g2[:9]]
    period, name, rng = (
        resample(np.repeat(chips, 8), 2048),
        f"gps:prn={prn}",
        np.random.default_rng(1),
    )
    assert matches(period, templates(name, 2.048e6)[name][:2048]).max() > 0.75
    # Three data bits at 40 dB-Hz, which begin 700 samples in.
    sent = np.roll(np.kron(np.repeat([1, -1, 1], 20), period), 700) * (1e4 / 2.048e6) ** 0.5
    samples = sent * np.exp(2j * np.pi * 3300 / 2.048e6 * np.arange(len(sent)))
    np.save(tmp_path / "x.npy", samples + rng.normal(0, 0.5**0.5, (len(sent), 2)) @ [1, 1j])
    (hit,) = streamdet.scan(tmp_path / "x.npy", signal="gps:prn=7+8+31", rate_hz=2.048e6)
    assert hit.template == name
    assert hit.sample % 2048 == pytest.approx(700, abs=1)
    assert hit.offset_hz == pytest.approx(3300, abs=150)


RECORDINGS = {
    # The entry: its recording, how to read it, the least correlation, and the least to find.
    "adsb": ("adsb-preamble", {"format": "cu8", "rate_hz": 2e6}, 0.95, 120),
    "dcf77": ("dcf77-pn", {}, 0.75, 29),
    "lora:sf=12,sync=12": ("lora-fm-audio", {}, 0.98, 4),
    "pocsag": ("pocsag-audio", {}, 0.95, 1),
    "rs41": ("rs41-audio", {}, 0.95, 60),
    "wifi": ("wifi-lltf", {"format": "ci16_le", "rate_hz": 20e6}, 0.8, 66),
    "wmbus": ("wmbus-off-centre", {"rate_hz": 2.4e6, "frequency_hz": 868.625e6}, 0.9, 1),
}


def recording(spec):
    folder = shared_path(f"captures/{RECORDINGS[spec][0]}")
    facts = json.loads((folder / "case.json").read_text())
    # LoRa's true positions are those of the first of eight upchirps, and the entry keeps two.
    later = round(6 * 4096 / 125e3 * 48e3) if spec.startswith("lora") else 0
    return folder / facts["file"], facts, np.add(facts["truth"], later)


@pytest.mark.parametrize("spec", RECORDINGS)
def test_the_waveform_is_in_the_recording(spec):
    path, facts, truth = recording(spec)
    _, reading, least, _ = RECORDINGS[spec]
    samples, slack = read(path, **reading), facts["tolerance_samples"]
    fitted = templates(spec, facts["sample_rate"], np.iscomplexobj(samples))
    template, best = next(iter(fitted.values())), 0
    if spec == "adsb":
        samples = abs(samples)
    for start in truth[:30]:
        window = samples[start - slack : start + slack + len(template)]
        window = window if spec == "adsb" else window - window.mean()
        for lag in range(0, 2 * slack + 1):
            part = window[lag : lag + len(template)]
            # The transform tries every carrier offset.
            peak = abs(np.fft.fft(part * template.conj(), 4 * len(part))).max()
            best = max(best, peak / np.linalg.norm(part) / np.linalg.norm(template))
    assert best > least


@pytest.mark.parametrize("spec", RECORDINGS)
def test_the_recording_is_detected(spec):
    path, facts, truth = recording(spec)
    _, reading, _, least = RECORDINGS[spec]
    found = [hit.sample for hit in streamdet.scan(path, signal=spec, **reading)]
    near = abs(np.subtract.outer(found, [*truth, *facts.get("ignore", [])]))
    near = near <= facts["tolerance_samples"]
    # The lists of true bursts come from decoders, which pass over a damaged frame.
    assert (~near.any(axis=1)).sum() <= (spec in ("adsb", "wifi"))
    assert near[:, : len(truth)].any(axis=0).sum() >= least


@pytest.mark.parametrize("is_iq", [False, True])
def test_ft8(is_iq, tmp_path):
    folder = shared_path("captures/ft8-band")
    facts = json.loads((folder / "case.json").read_text())
    audio = read(folder / facts["file"])
    np.save(tmp_path / "x.npy", hilbert(audio) if is_iq else audio)
    found = list(streamdet.scan(tmp_path / "x.npy", signal="ft8", rate_hz=facts["sample_rate"]))
    delays = np.subtract.outer([hit.sample for hit in found], facts["truth"])
    shifts = np.subtract.outer([hit.offset_hz for hit in found], facts["frequency_offset_hz"])
    near = (abs(delays) <= facts["tolerance_samples"]) & (abs(shifts) <= 4)
    # The truth is the three arrays of each of the 22 stations that a decoder reads, and not all.
    assert near.any(axis=0).reshape(3, 22).any(axis=0).sum() >= 18
    assert near.any(axis=1).mean() > 0.75


@pytest.mark.parametrize("name", names())
def test_every_entry_has_a_source_and_a_test(name):
    assert read_entry(find(name)).source
    assert f"test_{name}" in globals() or name in RECORDINGS
