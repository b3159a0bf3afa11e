"""WAV, .npy and SigMF, against the libraries that write them where there is one."""

import contextlib
import struct
import tarfile
import zipfile
import zlib

import numpy as np
import pytest
import sigmf
import soundfile
from support.captures import chunk, kiwi_wav, play, read, sigmf_pair, signal, stored, wav
from support.shared import shared_path

from streamdet.sources.files import open_file
from streamdet.stream import Gap, InputError, Retune
from streamdet.units import format_time, time_at

X = signal()
PAIRS = X.view(np.float32).reshape(-1, 2)
DATA = stored(X, "<i2")


@pytest.mark.parametrize("container", ["WAV", "WAVEX", "RF64"])
@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"])
@pytest.mark.parametrize("samples", [X, X.real], ids=["iq", "real"])
def test_wav_from_libsndfile(tmp_path, container, subtype, samples, caplog):
    path = tmp_path / "x.WAV"
    soundfile.write(path, PAIRS if samples is X else samples, 96000, subtype, format=container)
    assert np.array_equal(read(path), samples)
    assert open_file(path).info.rate_hz == 96000 and not caplog.text


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"])
def test_big_endian_wav(tmp_path, subtype, caplog):
    soundfile.write(path := tmp_path / "x.wav", PAIRS, 96000, subtype, endian="BIG")
    assert path.read_bytes().startswith(b"RIFX")
    assert np.array_equal(read(path), X)
    assert open_file(path).info.rate_hz == 96000 and not caplog.text


@pytest.mark.parametrize("code", [b"\0\1\0\0", b"\0\0\0\1"])
def test_big_endian_extensible_wav(tmp_path, code):
    layout = struct.pack(">HHIIHHHHI16s", 0xFFFE, 2, 8000, 32000, 4, 16, 22, 16, 3, code)
    head = struct.pack(">4sI8sI", b"RIFX", 60 + len(DATA), b"WAVEfmt ", len(layout)) + layout
    data = struct.pack(">4sI", b"data", len(DATA)) + stored(X, ">i2")
    (tmp_path / "x.wav").write_bytes(head + data)
    assert np.array_equal(read(tmp_path / "x.wav"), X)


@pytest.mark.parametrize("size", [0, 0xFFFFFFFF, 4000])
def test_a_length_that_was_never_brought_up_to_date(tmp_path, size):
    (tmp_path / "x.wav").write_bytes(wav(chunk(b"data", DATA, size)))
    assert np.array_equal(read(tmp_path / "x.wav"), X)


def test_chunks_around_the_samples_are_not_samples(tmp_path):
    auxi = struct.pack("<8H16xI", 2021, 3, 4, 4, 5, 6, 7, 250, 7086000).ljust(164, b"\0")
    odd = chunk(b"note", b"abc") + b"\0"
    path = tmp_path / "HDSDR_20210304_050607Z_RF.wav"
    path.write_bytes(
        wav(odd, chunk(b"auxi", auxi), chunk(b"data", DATA), chunk(b"id3 ", bytes(40)))
    )
    source = open_file(path, start=24000 // 5)
    samples, _, tags = play(source)
    assert np.array_equal(samples, X[4800:]) and source.info.frequency_hz == 7086000
    assert [(t.sample, format_time(t.value)) for t in tags] == [
        (4800, "2021-03-04T05:06:07.350000Z")
    ]


def test_a_cut_wav_is_read_up_to_the_cut(tmp_path, caplog):
    (tmp_path / "x.wav").write_bytes(kiwi_wav(DATA)[:-6])
    assert np.array_equal(read(tmp_path / "x.wav"), X[:-2]) and "cut short" in caplog.text


def test_stereo_can_be_two_real_channels(tmp_path):
    (tmp_path / "x.wav").write_bytes(wav(chunk(b"data", DATA)))
    assert "as I and Q" in open_file(tmp_path / "x.wav").description
    assert np.array_equal(read(tmp_path / "x.wav", channels=2), PAIRS)
    assert np.array_equal(read(tmp_path / "x.wav", format="ri16_le"), PAIRS)


@pytest.mark.parametrize("wrapped", [True, False])
def test_a_sparse_5_gb_wav_ends_where_its_samples_do(tmp_path, wrapped):
    size = 5 * 10**9
    with (tmp_path / "x.wav").open("wb") as file:
        file.write(wav(chunk(b"data", b"", size % 2**32 if wrapped else 0)))
        file.seek(size - len(DATA), 1)
        file.write(DATA + chunk(b"LIST", bytes(20)) * wrapped)
    assert np.array_equal(read(tmp_path / "x.wav", start=size // 4 - len(X)), X)


@pytest.mark.parametrize("case", ["dcf77-pn", "eloran-master"])
def test_kiwisdr_recordings_equal_their_plain_copies(case):
    folder = shared_path(f"captures/{case}")
    assert np.array_equal(read(next(folder.glob("*.wav"))), read(folder / "samples.ci16"))


def test_kiwisdr_gps_stamps_put_dcf77_at_200_ms_past_the_second():
    tags = play(open_file(next(shared_path("captures/dcf77-pn").glob("*.wav"))))[2]
    tag = [tag for tag in tags if tag.sample <= 336898][-1]
    time = time_at((tag.sample, tag.value), 336898, 12001)
    assert format_time(time).startswith("2017-11-27T10:42:24.201")


ARRAY = np.column_stack([X, X[::-1], 1j * X])


@pytest.mark.parametrize(
    ("saved", "samples"),
    [
        (X, X),
        (X.astype(">c16")[None], X),
        (X.real.astype(np.float16), X.real),
        (PAIRS, X),
        (PAIRS.T.copy(), X),
        ((PAIRS * 32768).astype(np.int16), X),
        (np.arange(9), np.arange(9)),
        (ARRAY, ARRAY),
        (ARRAY.T, ARRAY),
        (ARRAY.T.copy(), ARRAY),
        (np.asfortranarray(ARRAY), ARRAY),
    ],
)
def test_npy(tmp_path, saved, samples):
    np.save(tmp_path / "x.npy", saved)
    assert np.array_equal(read(tmp_path / "x.npy"), samples)


def test_a_pickled_array_is_refused(tmp_path):
    np.save(tmp_path / "x.npy", np.array([{}, 1]))
    with pytest.raises(InputError, match="plain array"):
        open_file(tmp_path / "x.npy")


def test_sigmf_from_the_reference_package(tmp_path):
    X.tofile(tmp_path / "x.sigmf-data")
    header = {"core:datatype": "cf32_le", "core:sample_rate": 1e6}
    recording = sigmf.SigMFFile(data_file=tmp_path / "x.sigmf-data", global_info=header)
    recording.add_capture(0, {"core:frequency": 915e6})
    recording.tofile(tmp_path / "x.sigmf-meta")
    recording.archive(str(tmp_path / "packed.sigmf"))
    for name in ("x", "x.sigmf-meta", "x.sigmf-data", "packed.sigmf"):
        source = open_file(tmp_path / name)
        assert (source.info.rate_hz, source.info.frequency_hz) == (1e6, 915e6)
        assert np.array_equal(play(source)[0], X)


@pytest.mark.parametrize("kind", ["gz", "xz", "zip"])
def test_compressed_sigmf_archives(tmp_path, kind):
    sigmf_pair(tmp_path / "x", DATA)
    path = tmp_path / f"x.sigmf.{kind}"
    with (
        zipfile.ZipFile(path, "w") if kind == "zip" else tarfile.open(path, f"w:{kind}") as archive
    ):
        for name in ("x.sigmf-meta", "x.sigmf-data"):
            (archive.write if kind == "zip" else archive.add)(tmp_path / name, f"x/{name}")
    assert np.array_equal(read(path, start=7), X[7:])


@pytest.mark.parametrize(("field", "value"), [("compress_type", 9), ("flag_bits", 1)])
@pytest.mark.parametrize("member", ["x.sigmf-meta", "x.sigmf-data"])
def test_a_deflate64_or_encrypted_archive_is_refused(tmp_path, member, field, value):
    sigmf_pair(tmp_path / "x", DATA)
    with zipfile.ZipFile(path := tmp_path / "x.sigmf.zip", "w") as archive:
        for name in ("x.sigmf-meta", "x.sigmf-data"):
            archive.write(tmp_path / name, name)
        setattr(archive.getinfo(member), field, value)
    with pytest.raises(InputError, match="unpack it"):
        read(path)


@pytest.fixture
def segmented(tmp_path):
    captures = [
        {"sample_start": 0, "global_index": 50, "header_bytes": 5, "frequency": 1e6},
        {"sample_start": 100, "global_index": 180, "header_bytes": 3},
        {"sample_start": 200, "frequency": 2e6, "datetime": "2020-01-01T00:00:00.5Z"},
    ]
    data = b"12345" + DATA[:800] + b"123" + DATA[800:2400] + b"trailer"
    return sigmf_pair(tmp_path / "x", data, captures, num_channels=2, trailing_bytes=7)


def test_sigmf_headers_channels_gaps_and_retunes(segmented):
    samples, events, tags = play(open_file(segmented))
    assert np.array_equal(samples, X[:600].reshape(-1, 2))
    assert events == [Gap(sample=100, lost=30), Retune(sample=230, rate_hz=None, frequency_hz=2e6)]
    assert [(tag.sample, tag.value) for tag in tags] == [(230, (1577836800, 0.5))]


def test_seeking_into_a_gap(segmented):
    samples, events, _ = play(open_file(segmented, start=120, duration=20))
    assert events == [Gap(sample=120, lost=10)]
    assert np.array_equal(samples, X[200:220].reshape(-1, 2))


def test_damaged_headers_are_read_or_refused(tmp_path, segmented):
    np.save(tmp_path / "x.npy", X[:50])
    (tmp_path / "x.wav").write_bytes(kiwi_wav(DATA[:200]))
    rng, read_anyway = np.random.default_rng(0), 0
    for path in (tmp_path / "x.npy", tmp_path / "x.wav", segmented):
        whole = path.read_bytes()
        for _ in range(300):
            damaged = np.frombuffer(whole, np.uint8).copy()
            damaged[rng.integers(0, min(len(whole), 300), 2)] = rng.choice([0, 45, 57, 255], 2)
            path.write_bytes(damaged[: rng.choice([len(whole), rng.integers(len(whole))])])
            with contextlib.suppress(InputError):
                read_anyway += read(path).dtype.kind in "fc"
    assert 0 < read_anyway < 900


def auxi_wav(path, hour):
    auxi = struct.pack("<8H16xI", 2023, 7, 6, 1, hour, 0, 1, 500, 7086000).ljust(164, b"\0")
    path.write_bytes(wav(chunk(b"auxi", auxi), chunk(b"data", DATA)))
    return [format_time(tag.value) for tag in play(open_file(path))[2]]


def test_local_time_in_a_wav_header_is_not_called_utc(tmp_path):
    named = tmp_path / "rec_2023-07-01T10_00_01_420.wav"
    assert auxi_wav(named, hour=12) == ["2023-07-01T10:00:01.500000Z"]
    assert auxi_wav(tmp_path / "renamed.wav", hour=12) == []


@pytest.mark.parametrize(("bits", "stamp"), [(16, 1_600_000_000), (24, 1_600_000_000_000)])
def test_sdriq(tmp_path, bits, stamp):
    header = struct.pack("<IQQII", 48000, 5_800_000_000, stamp, bits, 0)
    data = DATA if bits == 16 else (PAIRS * 2**23).astype("<i4").tobytes()
    (path := tmp_path / "x.sdriq").write_bytes(
        header + struct.pack("<I", zlib.crc32(header)) + data
    )
    source = open_file(path)
    samples, _, tags = play(source)
    assert np.array_equal(samples, X) and tags[0].value == (1_600_000_000, 0)
    assert (source.info.rate_hz, source.info.frequency_hz) == (48000, 5.8e9)
    path.write_bytes(header + bytes(4) + data)
    with pytest.raises(InputError, match="damaged SDRangel header"):
        open_file(path)


@pytest.mark.parametrize(
    ("name", "subtype"),
    [("x.flac", "PCM_16"), ("x.flac", "PCM_24"), ("x.ogg", "VORBIS"), ("x.ogg", "OPUS")],
)
def test_flac_and_ogg(tmp_path, name, subtype):
    soundfile.write(path := tmp_path / name, np.tile(PAIRS, (9, 1)) / 2, 48000, subtype)
    whole = soundfile.read(path, dtype="float32")[0].view(np.complex64)[:, 0]
    assert open_file(path).info.rate_hz == 48000
    assert np.array_equal(read(path, chunk_samples=4099), whole)
    assert np.array_equal(read(path, start=30_001, duration=5000), whole[30_001:35_001])


def test_a_cut_ogg_file_is_read_up_to_the_cut(tmp_path, caplog):
    soundfile.write(path := tmp_path / "x.ogg", np.tile(PAIRS, (20, 1)) / 2, 48000)
    whole = read(path)
    assert not caplog.text
    path.write_bytes(path.read_bytes()[:20_000])
    part = read(path)
    assert len(part) and np.array_equal(part, whole[: len(part)]) and "cut short" in caplog.text


def test_a_cut_flac_file_is_an_error(tmp_path):
    soundfile.write(path := tmp_path / "x.flac", np.tile(PAIRS, (9, 1)), 48000)
    path.write_bytes(path.read_bytes()[:50_000])
    with pytest.raises(InputError, match="cut short"):
        read(path)
