"""Run by GNU Radio's Python: packets from its modulators, saved to the .npz file that is named.

Each packet has random symbols on both sides of the part that the catalogue looks for.
"""

import sys
import time

import numpy as np
import pmt
from gnuradio import analog, blocks, digital, filter, gr

rng = np.random.default_rng(0)
# From the decoder DSD, in which the dibit 1 is the symbol +3 and the dibit 3 is −3.
DMR = {
    "bs-voice": "131111333113313313113313",
    "bs-data": "313333111331131131331131",
    "ms-voice": "133313311131311113313331",
    "ms-data": "311131133313133331131113",
}
P25 = "111113113311333313133333"
CCSDS = "00011010110011111111110000011101"  # from gr-satellites' ccsds_rs_deframer.py

POCSAG, POCSAG_IDLE = 0x7CD215D8, 0x7A89C197  # from PortaPack's pocsag_app
RS41 = "0000100001101101010100111000100001000100011010010100100000011111"  # as recorded


def through(source, *stages, sink=blocks.vector_sink_c):
    top, end = gr.top_block(), sink()
    top.connect(source, *stages, end)
    top.run()
    return np.array(end.data())


def bit_source(*parts):
    return blocks.vector_source_b(np.concatenate(parts).astype(int).tolist())


def hdlc_frame(payload):
    top, framer, end = gr.top_block(), digital.hdlc_framer_pb("length"), blocks.vector_sink_b()
    top.connect(framer, end)
    message = pmt.cons(pmt.PMT_NIL, pmt.init_u8vector(len(payload), payload))
    framer.to_basic_block()._post(pmt.intern("in"), message)
    top.start()
    while not end.data():
        time.sleep(0.01)
    top.stop()
    top.wait()
    return end.data()


def ais(ramp):
    """At 48 kS/s. The bits sent while the power rises set the level from which NRZI starts."""
    frame = hdlc_frame(rng.integers(0, 256, 21).tolist())
    return through(
        bit_source(ramp, [0, 1] * 12, frame),
        digital.diff_encoder_bb(2, digital.DIFF_NRZI),
        digital.gmsk_mod(5, bt=0.4, do_unpack=False),
    )


def ble(index):
    """At 4 MS/s, with this modulation index."""
    address = [0x8E89BED6 >> bit & 1 for bit in range(32)]
    return through(
        bit_source([0, 1] * 4, address, rng.integers(0, 2, 300)),
        digital.gfsk_mod(4, np.pi * index / 4, bt=0.5, do_unpack=False),
    )


def four_level(sync, taps, deviation_hz):
    """At 48 kS/s."""
    data = rng.choice([-3, -1, 1, 3], (2, 54))
    levels = np.concatenate([data[0], [3 if dibit == "1" else -3 for dibit in sync], data[1]]) / 3
    return through(
        blocks.vector_source_f(levels.tolist()),
        filter.interp_fir_filter_fff(10, (10 * np.array(taps) / sum(taps)).tolist()),
        analog.frequency_modulator_fc(2 * np.pi * deviation_hz / 48e3),
    )


def c4fm_taps():
    """P25's response as op25 gives it: a raised cosine, times an inverse sinc."""
    hz = np.arange(2881)
    response = np.where(hz < 1920, 1, np.cos(np.pi * hz / 1920) ** 2) / np.sinc(hz / 4800)
    return np.roll(np.fft.irfft(response, 48000), 65)[:131]


def ccsds():
    """At 48 kS/s and 9,600 baud."""
    data = rng.integers(0, 2, (2, 200))
    return through(
        bit_source(data[0], list(map(int, CCSDS)), data[1]),
        digital.chunks_to_symbols_bc([-1, 1]),
        filter.interp_fir_filter_ccf(5, filter.firdes.root_raised_cosine(5, 5, 1, 0.5, 55)),
    )


def fsk(bits, sps, cycles):
    """Unfiltered, with a 1 so many cycles a sample above the carrier."""
    return through(
        blocks.vector_source_f((2.0 * np.array(bits) - 1).tolist()),
        blocks.repeat(gr.sizeof_float, sps),
        analog.frequency_modulator_fc(2 * np.pi * cycles),
    )


def pocsag(baud):
    """At 38.4 kS/s: the end of the preamble, and part of a batch. A 1 is the lower frequency."""
    words = [POCSAG, POCSAG_IDLE, *rng.integers(0, 1 << 32, 2).tolist(), POCSAG_IDLE]
    bits = [1, 0] * 32 + [word >> bit & 1 for word in words for bit in range(31, -1, -1)]
    return fsk(bits, 38400 // baud, -4500 / 38400)


def rs41(deviation_hz):
    """At 48 kS/s."""
    return through(
        bit_source([0, 1] * 80, list(map(int, RS41)), rng.integers(0, 2, 300)),
        digital.gfsk_mod(10, 2 * np.pi * deviation_hz / 48e3, bt=0.5, do_unpack=False),
    )


def wmbus(sps, deviation_hz):
    """At 1.232 MS/s, which is 14 samples a chip at 88 kchip/s and 11 at 112."""
    bits = [0, 1] * 19 + [0, 0, 0, 0, 1, 1, 1, 1, 0, 1, *rng.integers(0, 2, 200)]
    return fsk(bits, sps, deviation_hz / 1.232e6)


root_cosine = filter.firdes.root_raised_cosine(1, 10, 1, 0.2, 131)
np.savez(
    sys.argv[1],
    ccsds=ccsds(),
    **{f"ais {last}": ais([1] * 7 + [last]) for last in (0, 1)},
    **{f"ble {index}": ble(index) for index in (0.45, 0.5, 0.55)},
    **{f"dmr {name}": four_level(sync, root_cosine, 1944) for name, sync in DMR.items()},
    **{f"p25 {hz}": four_level(P25, c4fm_taps(), hz) for hz in (1620, 1800, 1980)},
    **{f"pocsag {baud}": pocsag(baud) for baud in (512, 1200, 2400)},
    **{f"rs41 {hz}": rs41(hz) for hz in (1900, 2400)},
    **{f"wmbus {sps} {hz}": wmbus(sps, hz * 1e3) for sps in (11, 14) for hz in (40, 50, 80)},
)
