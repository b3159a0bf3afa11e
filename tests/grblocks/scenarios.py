"""Checks that test_blocks.py runs inside GNU Radio's Python: `python scenarios.py NAME`."""

import sys
import time

import numpy as np
import pmt
from gnuradio import blocks, digital, gr

import streamdet
from streamdet.gnuradio.blue import BlueBlock
from streamdet.gnuradio.cleaner import CleanerBlock
from streamdet.gnuradio.detector import DetectorBlock
from streamdet.kfda.noise import gaussian

RNG = np.random.default_rng(5)
LENGTH = 83
TEMPLATE = np.exp(0.5j * np.pi * RNG.integers(4, size=LENGTH)).astype(np.complex64)
KEYS = ["amp_est", "corr_est", "corr_start", "phase_est", "time_est"]


def capture(size, starts, waveform=TEMPLATE, noise=0.05):
    samples = noise * gaussian(RNG, (size,), True)
    for number, start in enumerate(starts):
        samples[start : start + len(waveform)] += waveform * np.exp(1j * (number - 1))
    return samples


def pmt_of(value):
    if isinstance(value, tuple):
        return pmt.make_tuple(pmt.from_uint64(value[0]), pmt.from_double(value[1]))
    return pmt.from_double(value)


def source_of(samples, tags=(), repeat=False):
    made = [
        gr.tag_utils.python_to_tag(
            (offset, pmt.intern(key), pmt_of(value), *map(pmt.intern, source))
        )
        for offset, key, value, *source in tags
    ]
    kind = blocks.vector_source_c if np.iscomplexobj(samples) else blocks.vector_source_f
    return kind(samples.ravel(), repeat, samples[0].size, made)


def run(block, samples, tags=(), ports=1, width=1, most_items=10**8):
    """For each output, its samples and its (offset, key, value) tags."""
    graph = gr.top_block()
    kind = blocks.vector_sink_c if np.iscomplexobj(samples) else blocks.vector_sink_f
    sinks = [kind(width) for _ in range(ports)]
    graph.connect(source_of(samples, tags), block)
    for port, sink in enumerate(sinks):
        graph.connect((block, port), sink)
    graph.run(most_items)
    return [(np.array(sink.data()), tags_of(sink)) for sink in sinks]


def tags_of(sink):
    return sorted((tag.offset, str(tag.key), pmt.to_python(tag.value)) for tag in sink.tags())


def starts_of(tags, delay=LENGTH):
    return [offset + 1 - delay for offset, key, _ in tags if key == "corr_start"]


def several_templates_are_told_apart():
    other = 2 * np.exp(0.5j * np.pi * RNG.integers(4, size=200))
    samples = capture(40_000, [1000, 20_011]) + capture(40_000, [9000], other, noise=0)
    [(out, tags)] = run(DetectorBlock([TEMPLATE, other]), samples)
    assert np.array_equal(out[200 : len(samples)], samples[:-200])
    assert starts_of(tags, 200) == [1000, 9000, 20_011]
    names = [value for _, key, value in tags if key == "template"]
    assert names == ["template0", "template1", "template0"]
    peaks = [value**0.5 for _, key, value in tags if key == "corr_est"]
    assert np.allclose(peaks, [LENGTH, 800, LENGTH], rtol=0.05)


def tags_and_outputs_are_those_of_corr_est_cc():
    samples = capture(40_000, [1000, 9000, 20_011])
    for mark_delay in (0, 7, 500):
        theirs = run(digital.corr_est_cc(TEMPLATE, 1, mark_delay, 0.6), samples, ports=2)
        ours = run(DetectorBlock(TEMPLATE, 1, mark_delay), samples, ports=2)
        assert sorted(tag[1] for tag in ours[0][1]) == sorted(3 * KEYS)
        for (their_samples, their_tags), (our_samples, our_tags) in zip(theirs, ours, strict=True):
            np.testing.assert_allclose(our_samples[: len(their_samples)], their_samples, atol=1e-3)
            assert [tag[:2] for tag in our_tags] == [tag[:2] for tag in their_tags]
            for (_, key, our), (_, _, their) in zip(our_tags, their_tags, strict=True):
                if key == "amp_est":
                    assert abs(our - 1) < 0.03
                else:
                    assert abs(our - their) < 0.05 * max(abs(their), 1), (key, our, their)


def time_est_has_the_sign_of_corr_est_ccs():
    spectrum = np.fft.fft(np.pad(TEMPLATE, 20))
    for late in (-0.3, 0.3):
        waveform = np.fft.ifft(spectrum * np.exp(-2j * np.pi * np.fft.fftfreq(LENGTH + 40) * late))
        samples = capture(20_000, [5000], waveform, noise=0.02)
        estimates = [
            [value for _, key, value in run(block, samples)[0][1] if key == "time_est"]
            for block in (DetectorBlock(TEMPLATE), digital.corr_est_cc(TEMPLATE, 1, 0, 0.5))
        ]
        (our,), (their,) = estimates
        assert abs(our - late) < 0.1 and their * late > 0, estimates


def every_sample_and_tag_comes_out_to_the_last_packet():
    size = 1_400_001
    starts = [0, *range(10_000, size - 10_000, 43_691), size - LENGTH]
    samples = capture(size, starts, noise=0.5)
    upstream = [(0, "first", 1.0), (300_000, "middle", 2.0), (size - 1, "last", 3.0)]
    assert [hit.sample for hit in streamdet.detect(samples, TEMPLATE)] == starts
    block = DetectorBlock(TEMPLATE, mark_delay=LENGTH - 1)
    for most_items in (10**8, 1000):
        ((output, tags),) = run(block, samples, upstream, most_items=most_items)
        np.testing.assert_array_equal(output, np.pad(samples, (block.delay, 0)))
        assert starts_of(tags) == starts
        moved = [(offset + block.delay, key, value) for offset, key, value in upstream]
        assert [tag for tag in tags if tag[1] not in KEYS] == moved


def streams_shorter_than_the_template_end():
    ((output, tags),) = run(DetectorBlock(TEMPLATE), capture(5, []))
    assert (len(output), tags) == (5 + LENGTH, [])


def real_streams_and_arrays_are_tagged():
    chips = RNG.choice(np.float32([-1, 1]), LENGTH)
    samples = capture(30_000, [0, 12_345], chips, noise=0.3).real.copy()
    assert starts_of(run(DetectorBlock(chips, is_complex=False), samples)[0][1]) == [0, 12_345]
    array = capture(30_000, [12_345], noise=0)[:, None] + gaussian(RNG, (30_000, 3), True)
    (_, tags), (correlation, _) = run(DetectorBlock(TEMPLATE, channels=3), array, ports=2, width=3)
    assert starts_of(tags) == [12_345]
    assert set(abs(correlation.reshape(-1, 3)).argmax(axis=0)) == {12_345 + LENGTH - 1}


def no_burst_is_found_across_a_retune():
    samples = capture(60_000, [10_000, 30_000, 50_000], noise=0.5)
    tuning = [(0, "rx_freq", 1e8), (10_040, "rx_freq", 1e8), (30_040, "rx_freq", 2e8)]
    ((output, tags),) = run(DetectorBlock(TEMPLATE), samples, tuning)
    assert starts_of(tags) == [10_000, 50_000]
    np.testing.assert_array_equal(output[LENGTH:], samples)


def messages_for(samples, tags, **options):
    graph, block = gr.top_block(), DetectorBlock(TEMPLATE, **options)
    store = blocks.message_debug()
    graph.connect(source_of(samples, tags), block, blocks.null_sink(8))
    graph.msg_connect(block, "detections", store, "store")
    graph.run()
    return [pmt.to_python(store.get_message(n)) for n in range(store.num_messages())]


def an_overflow_is_a_gap_and_no_burst_is_found_across_it():
    samples = capture(60_000, [10_000, 30_000, 50_000], noise=0.5)
    times = {0: 0.0, 10_040: 0.01004, 30_040: 0.03504}
    tags = [(0, "rx_rate", 1e6), *((at, "rx_time", (99, time)) for at, time in times.items())]
    first, gap, last = messages_for(samples, tags)
    assert (first["sample"], last["sample"]) == (10_000, 50_000)
    assert gap == {"type": "gap", "sample": 30_040, "lost": 5000}


def a_correction_of_a_radios_drift_is_no_gap():
    samples = capture(60_000, [30_000], noise=0.5)
    times = [(0, "rx_time", (99, 0.0)), (30_040, "rx_time", (99, 0.05004), "streamdet_drift")]
    (found,) = messages_for(samples, times, rate_hz=1e6)
    assert (found["type"], found["sample"]) == ("detection", 30_000)


def the_options_follow_a_change_of_rate():
    turning = TEMPLATE * np.exp(2j * np.pi * 0.02 * np.arange(LENGTH))
    samples = capture(60_000, [10_000, 50_000], turning)
    tags = [(0, "rx_rate", 4e6), (30_000, "rx_rate", 2e6)]  # as if from before a decimator
    found = messages_for(samples, tags, rate_hz=1e6, max_offset_hz=25e3)
    np.testing.assert_allclose([hit["offset_hz"] for hit in found], [20e3, 10e3], atol=200)


def blue_denoises_the_vectors_before_an_early_overflow():
    basis = np.exp(0.4j * np.arange(4))[:, None]
    jammer = 30 * gaussian(RNG, (20_000, 1), True) * np.exp(2j * np.arange(4))
    samples = (jammer + gaussian(RNG, (20_000, 4), True)).astype(np.complex64)
    tags = [(0, "rx_time", (99, 0.0)), (20, "rx_time", (99, 0.5))]
    ((output, _),) = run(BlueBlock(4, basis=basis, rate_hz=1e6), samples, tags, width=4)
    assert len(output) == samples.size and 0.05 < np.mean(abs(output[:80]) ** 2) < 1


def a_live_stream_gives_messages_and_survives_a_lock():
    graph, block, store = gr.top_block(), DetectorBlock(TEMPLATE), blocks.message_debug()
    samples, sink = capture(10_000, [4000]), blocks.null_sink(8)
    graph.connect(source_of(samples, repeat=True), blocks.throttle(8, 1e5), block, sink)
    graph.msg_connect(block, "detections", store, "store")
    graph.start()
    for count in (2, 5, 8):
        while store.num_messages() < count:
            time.sleep(0.01)
        graph.lock()
        graph.unlock()
    graph.stop()
    graph.wait()
    record = pmt.to_python(store.get_message(0))
    assert (record["type"], record["sample"], record["length"]) == ("detection", 4000, LENGTH)


def a_downstream_head_ends_the_flowgraph():
    graph, block, sink = gr.top_block(), DetectorBlock(TEMPLATE), blocks.vector_sink_c()
    endless = source_of(capture(10_000, [4000]), repeat=True)
    graph.connect(endless, block, blocks.head(8, 30_000), sink)
    graph.run()
    assert starts_of(tags_of(sink)) == [4000, 14_000, 24_000]


def blue_gives_the_librarys_output_and_keeps_tags():
    basis = np.exp(0.4j * np.arange(4))[:, None]
    jammer = 30 * gaussian(RNG, (150_000, 1), True) * np.exp(2j * np.arange(4))
    samples = (jammer + gaussian(RNG, (150_000, 4), True)).astype(np.complex64)
    upstream = [(5, "first", 1.0), (149_999, "last", 2.0)]
    for coordinates, width in ((False, 4), (True, 1)):
        blue = streamdet.Blue(basis=basis, coordinates=coordinates)
        expected = np.concatenate([blue.process(samples), blue.flush()]).ravel()
        block = BlueBlock(4, basis=basis, coordinates=coordinates)
        ((output, tags),) = run(block, samples, upstream, width=width)
        np.testing.assert_allclose(output, expected, atol=1e-4)
        assert tags == upstream
        assert np.mean(abs(output) ** 2) < 1


def blue_ends_a_stream_too_short_to_fit():
    samples = gaussian(RNG, (3, 4), True).astype(np.complex64)
    for coordinates, width in ((False, 4), (True, 1)):
        block = BlueBlock(4, rank=1, coordinates=coordinates)
        ((output, _),) = run(block, samples, width=width)
        np.testing.assert_array_equal(output, samples[:, :width].ravel())


def the_cleaner_gives_the_librarys_output_and_keeps_tags():
    tone = np.exp(0.3j * np.arange(50_001)).astype(np.complex64)
    samples = tone + capture(len(tone), [])
    samples[100::997] += 20
    tags = [(0, "first", 1.0), (50_000, "last", 2.0)]
    for stream in (samples, samples.real.copy()):
        cleaner, block = streamdet.Cleaner(), CleanerBlock(is_complex=np.iscomplexobj(stream))
        wanted = np.concatenate([cleaner.process(stream), cleaner.flush()])
        ((output, kept),) = run(block, stream, tags)
        np.testing.assert_array_equal(output, wanted)
        assert kept == tags
        assert block.repaired == cleaner.repaired >= 51
        assert np.abs(output).max() < 1.3


def the_carrier_is_tagged_and_bursts_leave_as_pdus():
    samples = capture(60_000, [100, 30_000, 59_900]) * np.exp(0.01j * np.arange(60_000))
    samples = samples.astype(np.complex64)
    for options in ({"before": 20, "after": "50us"}, {"corrected": True, "after": 10}):
        options |= {"rate_hz": 1e6, "max_offset_hz": 3e3}
        graph, block = gr.top_block(), DetectorBlock(TEMPLATE, **options)
        sink, store = blocks.vector_sink_c(), blocks.message_debug()
        graph.connect(source_of(samples), block, sink)
        graph.msg_connect(block, "bursts", store, "store")
        graph.run()
        turns = [value for _, key, value in tags_of(sink) if key == "freq_est"]
        np.testing.assert_allclose(turns, [0.01] * 3, atol=1e-3)
        wanted = list(streamdet.bursts(samples, TEMPLATE, **options))
        assert store.num_messages() == len(wanted) == 3
        for number, burst in enumerate(wanted):
            fields, vector = pmt.to_python(store.get_message(number))
            np.testing.assert_array_equal(vector, burst.samples)
            assert (fields["sample"], fields["lead"]) == (burst.detection.sample, burst.lead)


def a_leftover_threshold_is_explained():
    for call in (
        lambda: DetectorBlock(TEMPLATE, 4, 1, 0.9, digital.THRESHOLD_ABSOLUTE),
        lambda: DetectorBlock(TEMPLATE, 4, 1, threshold=0.9),
    ):
        with np.testing.assert_raises_regex(streamdet.InputError, "no threshold.*false_alarms"):
            call()


if __name__ == "__main__":
    globals()[sys.argv[1]]()
