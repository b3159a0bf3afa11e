"""Runs one of our streaming stages inside GNU Radio's scheduler, to the last sample of a stream.

A stage answers some time after it is fed, so input stays unconsumed in GNU Radio's own buffer until
the matching output can be written. The scheduler would end such a block when its source ends, with
that input still waiting, and does not let Python ask whether the source has ended. So the relay
never claims to need input, and a second reader of the same buffer tells it of news and of the end.
"""

import threading
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import pmt
from gnuradio import gr

from streamdet.stream import Array

# GNU Radio's usual 4,096 items a call would leave Python's overhead as the main cost.
_CALL_BYTES = 1 << 21
_GATHER_S = 0.0006
_DRAIN_INTERVAL_S = 0.01
_TUNING_KEYS = ("rx_rate", "rx_freq")


def item_type(is_complex: bool, channels: int) -> np.dtype[Any]:
    """The type of a port that carries one vector of channels per item."""
    return np.dtype((np.complex64 if is_complex else np.float32, () if channels == 1 else channels))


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
        self.set_relative_rate(1, call_items + stage.delay + delay)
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

    def start(self) -> bool:
        """Every start, and every ``unlock``, begins a new stream at the first unconsumed item."""
        self.lookout.total = None
        self.fed = self.nitems_read(0)
        self._ended = False
        self._drained_s = 0.0
        self._tuning: dict[str, Any] = {}
        self.stage.reset(self.fed)
        return True

    def forecast(self, _noutput_items: int, _ninputs: int) -> list[int]:
        return [0]

    def general_work(self, inputs: list[Array], outputs: list[Array]) -> int:
        held, first = inputs[0], self.nitems_read(0)
        fresh = first + len(held) > self.fed and not self._ended
        if fresh:
            self._feed(held, first)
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

    def _feed(self, held: Array, first: int) -> None:
        """Process what is new and pass its tags on. A retune starts the estimates afresh."""
        end = first + len(held)
        for tag in sorted(self.get_tags_in_range(0, self.fed, end), key=lambda tag: tag.offset):
            self.add_item_tag(0, tag.offset + self.delay, tag.key, tag.value, tag.srcid)
            if self._retunes(tag):
                self._process(held[self.fed - first : tag.offset - first])
                self.finish()
                self.stage.reset(self.fed)
        self._process(held[self.fed - first :])

    def _retunes(self, tag: Any) -> bool:
        key = pmt.write_string(tag.key)
        if key not in _TUNING_KEYS:
            return False
        previous, self._tuning[key] = self._tuning.get(key, tag.value), tag.value
        return not pmt.equal(previous, tag.value)

    def _process(self, samples: Array) -> None:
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
