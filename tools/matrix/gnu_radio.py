"""Jobs that run GNU Radio flowgraphs. They need GNU Radio's Python."""

import numpy as np
from gnuradio import blocks, digital, filter, gr, zeromq

# Tags slow corr_est_cc down, so it is measured at its best unless a threshold is given.
NEVER = 1e20
COMPLEX = gr.sizeof_gr_complex


def _reading(capture, count):
    """The blocks that turn a file into complex samples."""

    def source(item_bytes, items):
        return blocks.file_source(item_bytes, capture.path, False, 0, items)

    match capture.format:
        case "cf32_le":
            return [source(COMPLEX, count * capture.channels)]
        case "rf32_le":
            return [source(4, count), blocks.float_to_complex()]
        case "ci16_le":
            return [source(4, count), blocks.interleaved_short_to_complex(True)]
        case "cu8":  # read as signed, which spares it the subtraction
            return [source(2, count), blocks.interleaved_char_to_complex(True)]


def _corr_est(template, threshold=NEVER):
    return digital.corr_est_cc(template, 1, 0, threshold)


def _ours(capture):
    from streamdet.gnuradio.detector import DetectorBlock

    return DetectorBlock(capture.models[0], rate_hz=capture.rate_hz)


def correlate(
    capture, count, block="corr_est_cc", envelope=False, decimation=1, gain=False, threshold=NEVER
):
    """File → one block for each template and antenna → null sinks."""
    graph, front = gr.top_block(), _reading(capture, count)
    if gain:
        front.append(blocks.multiply_const_cc(1))
    if envelope:
        front += [blocks.complex_to_mag(), blocks.float_to_complex()]
    if decimation > 1:
        taps = filter.firdes.low_pass(1, decimation, 0.3, 0.4)
        front.append(filter.freq_xlating_fir_filter_ccf(decimation, taps, 300e3, capture.rate_hz))
    if capture.channels > 1:
        front.append(blocks.stream_to_streams(COMPLEX, capture.channels))
    if len(front) > 1:
        graph.connect(*front)
    make = {
        "corr_est_cc": lambda template: _corr_est(template, threshold),
        "fft_filter_ccc": lambda template: filter.fft_filter_ccc(1, template[::-1].conj()),
        "copy": lambda _: blocks.copy(COMPLEX),
        "streamdet": lambda _: _ours(capture),
    }[block]
    kept = []
    for path in capture.templates:
        for channel in range(capture.channels):
            kept.append(make(np.load(path).astype(np.complex64)[::decimation]))
            graph.connect((front[-1], channel), kept[-1], blocks.null_sink(COMPLEX))
    yield
    graph.run()
    yield


def push(capture, count, samples_at, records_at):
    """Sends until the next job, since a flowgraph that ends drops the frames it has queued."""
    graph, source = gr.top_block(), blocks.file_source(COMPLEX, capture.path, True)
    graph.connect(source, zeromq.push_sink(COMPLEX, 1, samples_at, 10, True))
    yield
    graph.start()
    try:
        yield
    finally:
        graph.stop()
        graph.wait()


def pull(capture, count, samples_at, records_at):
    graph, correlator = gr.top_block(), _corr_est(np.load(capture.templates[0]))
    source = zeromq.pull_source(COMPLEX, 1, samples_at, 10, True)
    graph.connect(source, blocks.head(COMPLEX, count), correlator, blocks.null_sink(COMPLEX))
    yield
    graph.run()
    yield
