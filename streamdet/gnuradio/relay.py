"""Runs one of our streaming stages inside GNU Radio's scheduler, to the last sample of a stream.

A stage answers some time after it is fed, so input stays unconsumed in GNU Radio's own buffer until
the matching output can be written. The scheduler would end such a block when its source ends, with
that input still waiting, and does not let Python ask whether the source has ended. So the relay
never claims to need input, and a second reader of the same buffer tells it of news and of the end.
"""

import logging
import math
import threading
import time
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np
import pmt
from gnuradio import gr

from streamdet.stream import Array, Gap, InputError, Tag
from streamdet.wire.clock import tells_time
from streamdet.wire.overflow import Overflows, TaggedRate

log = logging.getLogger("streamdet")

# GNU Radio's usual 4,096 items a call would leave Python's overhead as the main cost.
_CALL_BYTES = 1 << 21
_GATHER_S = 0.0006
_DRAIN_INTERVAL_S = 0.01
_TUNING_KEYS = ("rx_rate", "rx_freq")


def item_type(is_complex: bool, channels: int) -> np.dtype[Any]:
    """The type of a port that carries one vector of channels per item."""
    return np.dtype((np.complex64 if is_complex else np.float32, () if channels == 1 else channels))


def _offset(tag: Any) -> int:
    return int(tag.offset)


class Lookout(gr.sync_block):
    """A sink that counts the items of a stream, and whose ``stop`` marks the end."""

    def __init__(self, item: np.dtype[Any]) -> None:
        super().__init__("streamdet_lookout", [item], None)
        self.news = threading.Event()
        self.total: int | None = None

    def work(self, inputs: list[Array], _outputs: list[Array]) -> int:
        if inputs[0].nbytes < _CALL_BYTES // 4:
            # Most blocks deliver in small pieces. Waking the relay for each would halve its speed.
            time.sleep(_GATHER_S)
        self.news.set()
        return len(inputs[0])

    def stop(self) -> bool:
        self.total = self.nitems_read(0)
        self.news.set()
        return True


class Relay(gr.basic_block):
    """Output n + ``delay`` belongs to input n. Subclasses say what the stage's results become."""

    def __init__(
        self,
        name: str,
        stage: Any,
        item: np.dtype[Any],
        outputs: Sequence[np.dtype[Any]],
        delay: int = 0,
    ) -> None:
        super().__init__(name, [item], gr.py_io_signature(1, len(outputs), outputs))
        self.stage = stage
        self.delay = delay
        self.lookout = Lookout(item)
        self.set_tag_propagation_policy(gr.TPP_DONT)
        call_items = _CALL_BYTES // item.itemsize
        # The scheduler sizes the upstream buffer at twice a reader's decimation. Nothing else uses
        # this rate, as the block moves its own tags.
        self.longest_delay = call_items + stage.delay  # of a stage that the buffer has room for
        self.set_relative_rate(1, self.longest_delay + delay)
        self.rate_hz: float | None = self.stage_rate_hz()
        self._rates = TaggedRate(self.rate_hz)
        self._overflows = Overflows()
        self._tuning: dict[str, Any] = {}
        for port in range(len(outputs)):
            self.set_min_output_buffer(port, 2 * call_items)

    def accept(self, results: Any) -> None:
        """Keep or publish what the stage returned."""
        raise NotImplementedError

    def writable(self) -> int:
        """The input index before which output can be written."""
        raise NotImplementedError

    def write(self, held: Array, zeros: int, outputs: list[Array]) -> None:
        """Fill the outputs. They begin with ``zeros`` of delay, and then match ``held``."""
        raise NotImplementedError

    def stage_rate_hz(self) -> float | None:
        """The rate that the stage has been given, if any."""
        return self.stage.options.rate_hz

    def change_rate(self, rate_hz: float) -> None:
        """Have the stage take later samples at this rate. It may raise InputError."""
        raise NotImplementedError

    def report(self, gap: Gap) -> None:
        """Samples are missing before this input index."""

    def can_break(self) -> bool:
        """Whether the stage can give its results now, and start afresh."""
        return True

    def start(self) -> bool:
        """Every start, and every ``unlock``, begins a new stream at the first unconsumed item."""
        self.lookout.total = None
        self.fed = self.nitems_read(0)
        if not self.fed:
            self._overflows = Overflows()  # the block is in a new flowgraph
        self._ended = False
        self._drained_s = 0.0
        self.stage.reset(self.fed)
        return True

    def forecast(self, _noutput_items: int, _ninputs: int) -> list[int]:
        return [0]

    def general_work(self, inputs: list[Array], outputs: list[Array]) -> int:
        held, first = inputs[0], self.nitems_read(0)
        fresh = first + len(held) > self.fed and not self._ended
        if fresh:
            self._take(held, first)
        self._settle(starved=not fresh)
        zeros = first + self.delay - self.nitems_written(0)
        ready = self.fed if self._ended else min(self.writable(), self.fed)
        count = min(zeros + ready - first, len(outputs[0]))
        if count > 0:
            self.write(held, zeros, [output[:count] for output in outputs])
            self.consume_each(max(count - zeros, 0))
            return count
        if self._ended:
            return gr.WORK_DONE.value
        if not fresh:
            self.lookout.news.wait(_DRAIN_INTERVAL_S)
            self.lookout.news.clear()
        return 0

    def _take(self, held: Array, first: int) -> None:
        """Process what is new and pass its tags on. A retune or an overflow breaks the stream."""
        tags = sorted(self.get_tags_in_range(0, self.fed, first + len(held)), key=_offset)
        for offset, group in groupby(tags, _offset):
            together = list(group)
            for tag in together:
                self.add_item_tag(0, offset + self.delay, tag.key, tag.value, tag.srcid)
            gaps = [gap for tag in together if (gap := self._gap_at(tag))]
            retunes = [tag for tag in together if self._retunes(tag)]
            rate_hz = self._tagged_rate(offset)
            if gaps or retunes:
                self.feed(held[self.fed - first : offset - first])
                self._break(gaps, rate_hz)
        self.feed(held[self.fed - first :])

    def _break(self, gaps: list[Gap], rate_hz: float | None) -> None:
        if self.can_break():
            self.finish()
            # A stage that was given no rate has no options that depend on it.
            if rate_hz and self.stage_rate_hz() not in (None, rate_hz):
                try:
                    self.change_rate(rate_hz)
                except InputError as error:
                    # An exception would leave the flowgraph hanging.
                    log.error("the options do not fit %g samples a second: %s", rate_hz, error)
            self.stage.reset(self.fed)
        for gap in gaps:
            self.report(gap)

    def _gap_at(self, tag: Any) -> Gap | None:
        if pmt.write_string(tag.key) != "rx_time" or not pmt.is_tuple(tag.value):
            return None
        stamp = Tag(tag.offset, "rx_time", pmt.to_python(tag.value))
        if not tells_time(stamp) or self._overflows.is_stale(stamp.value):
            return None
        source = pmt.write_string(tag.srcid)
        return self._overflows.gap_at(stamp.sample, stamp.value, self.rate_hz, source)

    def _tagged_rate(self, offset: int) -> float | None:
        """Take up the latest ``rx_rate`` from this index on."""
        value = self._tuning.get("rx_rate", pmt.PMT_NIL)
        if (pmt.is_real(value) or pmt.is_integer(value)) and 0 < pmt.to_double(value) < math.inf:
            self._overflows.leave_rate(offset, self.rate_hz)
            self.rate_hz = self._rates.after(pmt.to_double(value))
        return self.rate_hz

    def _retunes(self, tag: Any) -> bool:
        key = pmt.write_string(tag.key)
        if key not in _TUNING_KEYS:
            return False
        previous, self._tuning[key] = self._tuning.get(key, tag.value), tag.value
        return not pmt.equal(previous, tag.value)

    def feed(self, samples: Array) -> None:
        """Give the stage the samples from index ``fed`` on."""
        self.fed += len(samples)
        self.accept(self.stage.process(samples))

    def finish(self) -> None:
        """Take the stage's last results."""
        self.accept(self.stage.flush())

    def _settle(self, starved: bool) -> None:
        """Flush at the end. Before it, do not let a slow stream wait for a full batch."""
        total = self.lookout.total
        if self._ended:
            return
        if total is not None and self.fed >= total:
            self._ended = True
            self.finish()
        elif starved and (now_s := time.monotonic()) > self._drained_s + _DRAIN_INTERVAL_S:
            self._drained_s = now_s
            self.accept(self.stage.drain())


class RelayBlock(gr.hier_block2):
    """A relay and its lookout as one block. Only the first output needs to be connected."""

    def __init__(self, relay: Relay) -> None:
        sizes = [item.itemsize for item in relay.out_sig()]
        outputs = gr.io_signature.makev(len(sizes), len(sizes), sizes)
        super().__init__(relay.name(), relay.input_signature(), outputs)
        # GNU Radio holds no reference to a Python block, and crashes if it is collected.
        self._relay = relay
        self.connect(self, relay)
        self.connect(self, relay.lookout)
        for port in range(len(sizes)):
            self.connect((relay, port), (self, port))

    @property
    def delay(self) -> int:
        """Input n is output n + delay, and upstream tags move with it."""
        return self._relay.delay

    @property
    def latency(self) -> int:
        """The most input samples that the block holds before it writes their output."""
        return self._relay.stage.delay
