"""Count the packets that one GNU Radio receiver recovers with corr_est_cc, and with our block.

    .venv-gnuradio/bin/python tools/packet_recovery.py

The receiver is tagger → impulse blanker → matched filter → Symbol Sync → Costas Loop. Its loops
are too slow to lock within a packet, so it depends on time_est and phase_est. A packet counts if
all its bits are right. corr_est_cc is given the best of several thresholds, chosen afterwards.
"""

import argparse
import json

import numpy as np
from gnuradio import blocks, digital, filter, gr

from streamdet.gnuradio.detector import DetectorBlock
from streamdet.kfda.noise import named_noise

SPS = 4
PREAMBLE_BITS, PAYLOAD_BITS = 64, 128
SPACING = 3000  # samples from one packet to the next
PULSE = np.array(filter.firdes.root_raised_cosine(1, SPS, 1, 0.35, 8 * SPS + 1))
PULSE /= np.linalg.norm(PULSE)
THRESHOLDS = [
    *((level, digital.THRESHOLD_ABSOLUTE) for level in (0.3, 0.5, 0.7, 0.9, 1.5, 3.0)),
    *((level, digital.THRESHOLD_DYNAMIC) for level in (0.9, 0.99, 0.9999)),
]


class Blanker(gr.sync_block):
    """Zeroes impulses, without which no payload would survive them, whoever finds it."""

    def __init__(self, ceiling):
        super().__init__("blanker", [np.complex64], [np.complex64])
        self.ceiling = ceiling

    def work(self, inputs, outputs):
        outputs[0][:] = np.where(abs(inputs[0]) < self.ceiling, inputs[0], 0)
        return len(outputs[0])


def modulate(bits):
    impulses = np.zeros(SPS * len(bits))
    impulses[::SPS] = 2.0 * bits - 1
    return np.convolve(impulses, PULSE)


def transmit(rng, preamble, payloads):
    """Each packet has its own carrier phase and timing. Silence follows the last."""
    slots = np.zeros((len(payloads) + 3, SPACING), complex)
    for slot, payload in zip(slots, payloads, strict=False):
        spectrum = np.fft.fft(modulate(np.concatenate([preamble, payload])), SPACING)
        turns = rng.random() - np.fft.fftfreq(SPACING) * rng.uniform(500, 1000)
        slot[:] = np.fft.ifft(spectrum * np.exp(2j * np.pi * turns))
    return slots.ravel()


def receive(tagger, samples, ceiling):
    """The payloads that follow each phase_est tag."""
    matched = filter.fir_filter_ccf(1, PULSE)
    matched.declare_sample_delay(len(PULSE) // 2)
    bpsk = digital.constellation_bpsk().base()
    clock = digital.symbol_sync_cc(digital.TED_GARDNER, SPS, 1e-3, 1.0, 1.0, 0.01, 1, bpsk)
    blanker, sink, graph = Blanker(ceiling), blocks.vector_sink_c(), gr.top_block()
    carrier = digital.costas_loop_cc(1e-3, 2)
    graph.connect(blocks.vector_source_c(samples), tagger, blanker, matched, clock, carrier, sink)
    graph.run()
    bits = np.real(sink.data()) > 0
    starts = [tag.offset + PREAMBLE_BITS for tag in sink.tags() if str(tag.key) == "phase_est"]
    # When Symbol Sync jumps to a new timing, it may put the tag on a neighbouring symbol.
    return {
        bits[start + slip :][:PAYLOAD_BITS].tobytes() for start in starts for slip in (-1, 0, 1)
    }


def compare(noise, packets, es_n0_db):
    rng = np.random.default_rng(1)
    preamble = rng.random(PREAMBLE_BITS) < 0.5
    payloads = rng.random((packets, PAYLOAD_BITS)) < 0.5
    signal, rms = transmit(rng, preamble, payloads), 10 ** (-es_n0_db / 20)
    samples = (signal + rms * named_noise(noise).sample(rng, len(signal))).astype(np.complex64)
    # The template starts on the first symbol's centre, which is one sample after corr_start.
    template = modulate(preamble)[len(PULSE) // 2 :][: SPS * PREAMBLE_BITS].astype(np.complex64)
    sent = {payload.tobytes() for payload in payloads}

    def recovered(tagger):
        return len(sent & receive(tagger, samples, abs(signal).max() + 2.5 * rms))

    return {
        "noise": noise,
        "corr_est_cc": max(
            recovered(digital.corr_est_cc(template, SPS, 1, *threshold)) for threshold in THRESHOLDS
        ),
        "streamdet": recovered(DetectorBlock(template, SPS, 1)),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--packets", type=int, default=500)
    parser.add_argument("--es-n0", type=float, default=14.0, help="in dB, between impulses")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    if not arguments.json:
        print("| Noise | corr_est_cc | streamdet |\n|---|---|---|")
    for noise in ("gaussian", "mixture", "class-a", "alpha-stable"):
        row = compare(noise, arguments.packets, arguments.es_n0)
        print(json.dumps(row) if arguments.json else f"| {' | '.join(map(str, row.values()))} |")


if __name__ == "__main__":
    main()
