"""Jobs that run GNU Radio flowgraphs. They need GNU Radio's Python."""

import numpy as np
from gnuradio import blocks, digital, filter, gr, zeromq

NEVER = 1e20  # a threshold: tags slow corr_est_cc down, and it is measured at its best
CORR_EST_LONGEST = 16_384  # it crashes on longer templates
COMPLEX = gr.sizeof_gr_complex


def _reading(capture, count):
    """The blocks that turn a file into complex samples."""

    def source(item_bytes, items):
        return blocks.file_source(item_bytes, capture.path, False, 0, items)

    match capture.format:
        case "cf32_le":
            return [source(COMPLEX, count)]
        case "rf32_le":
            return [source(4, count), blocks.float_to_complex()]
        case "ci16_le":
            return [source(4, count), blocks.interleaved_short_to_complex(True)]
        case "cu8":  # read as signed, which spares it the subtraction
            return [source(2, count), blocks.interleaved_char_to_complex(True)]


def _corr_est(template):
    return digital.corr_est_cc(template[:CORR_EST_LONGEST].astype(np.complex64), 1, 0, NEVER)


def _timed(graph):
    yield
    graph.run()
    yield


def correlate(capture, count):
    """File → corr_est_cc → null sink. It has the first template, and takes one antenna's worth."""
    graph, correlator = gr.top_block(), _corr_est(np.load(capture.templates[0]))
    graph.connect(*_reading(capture, count), correlator, blocks.null_sink(COMPLEX))
    yield from _timed(graph)


def channelise(capture, count):
    """File → polyphase channeliser → a corr_est_cc for each channel that is sought."""
    offsets_hz = np.array(capture.options["offset_hz"])
    spacing_hz = offsets_hz[1] - offsets_hz[0]
    width = round(capture.rate_hz / spacing_hz)
    taps = filter.firdes.low_pass(1, capture.rate_hz, 0.4 * spacing_hz, 0.3 * spacing_hz)
    graph, bank = gr.top_block(), filter.pfb.channelizer_ccf(width, taps)
    bank.set_channel_map([round(hz / spacing_hz) % width for hz in offsets_hz])
    graph.connect(*_reading(capture, count), bank)
    template = np.load(capture.templates[0])[::width]
    for channel in range(width):
        correlator = [_corr_est(template)] if channel < len(offsets_hz) else []
        graph.connect((bank, channel), *correlator, blocks.null_sink(COMPLEX))
    yield from _timed(graph)


def block(capture, count, task):
    """File → streamdet's block → null sink."""
    from matrix.ours import CORRECTED
    from streamdet.gnuradio.cleaner import CleanerBlock
    from streamdet.gnuradio.detector import DetectorBlock

    graph, options = gr.top_block(), capture.options | (CORRECTED if task == "bursts" else {})
    if task == "clean":
        ours = CleanerBlock()
    else:
        ours = DetectorBlock(capture.models, rate_hz=capture.rate_hz, **options)
    graph.connect(*_reading(capture, count), ours, blocks.null_sink(COMPLEX))
    if task == "bursts":
        graph.msg_connect(ours, "bursts", blocks.message_debug(), "store")
    yield from _timed(graph)


def push(capture, count, samples_at, **_):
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


def pull(capture, count, samples_at, **_):
    graph, correlator = gr.top_block(), _corr_est(np.load(capture.templates[0]))
    source = zeromq.pull_source(COMPLEX, 1, samples_at, 10, True)
    graph.connect(source, blocks.head(COMPLEX, count), correlator, blocks.null_sink(COMPLEX))
    yield from _timed(graph)
