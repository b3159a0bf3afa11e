"""The detector as a GNU Radio block that stands in for ``corr_est_cc``."""

import math
import os
import time
from collections.abc import Callable
from dataclasses import fields
from typing import Any

import msgspec
import numpy as np
import pmt

from streamdet.catalogue.signal import Signal, given_options, models_for
from streamdet.detector.detector import Detector, as_models
from streamdet.extract.cutter import Cutter
from streamdet.extract.options import Delivery
from streamdet.gnuradio.relay import Relay, RelayBlock, item_type
from streamdet.kfda.model import Model, by_name
from streamdet.repair.planes import compile_repair
from streamdet.sinks.corr_tags import corr_tags
from streamdet.stream import Array, Chunk, Detection, Event, InputError, StreamInfo, Tag
from streamdet.wire.messages import encode_pdu
from streamdet.wire.pmt import encode

_PORT, _BURSTS = "detections", "bursts"
# When this block ends, GNU Radio tells its receivers to end too, and they may leave PDUs unread.
_LINGER_S = 0.5


class DetectorBlock(RelayBlock):
    """Passes a stream through, one template length late, with ``corr_est_cc``'s tags on each burst.

    ``symbols`` is the waveform at the stream's rate, a ``Model``, or the path of a model file; a
    list of those; or None, with ``signal`` a name from the catalogue. With several templates the
    delay is the longest one's, output 1 is the first one's, and a tag "template" names each burst.
    ``sps`` is there so that ``corr_est_cc``'s arguments fit; that block's hold-off of one symbol
    gives way to ``holdoff``. ``options`` are ``Detector``'s. Output 1 is the plain correlation, and
    the message port "detections" carries a dict for each burst, and for each overflow.

    The port "bursts" carries each burst's samples as a PDU. ``before``, ``after``, ``corrected``,
    ``burst_rate_hz``, ``symbol_rate_hz`` and ``burst_sps`` shape it, as in ``streamdet.bursts``.
    """

    def __init__(
        self,
        symbols: Any = None,
        sps: float = 1.0,
        mark_delay: int = 0,
        threshold: Any = None,
        threshold_method: Any = None,
        *,
        signal: str | None = None,
        is_complex: bool = True,
        channels: int = 1,
        **options: Any,
    ) -> None:
        if threshold is not None or threshold_method is not None:
            raise InputError(
                "this block takes no threshold, as it sets its own from the noise: remove that "
                "argument and its method. To change how often noise alone may give a tag, pass "
                'rate_hz and false_alarms="1/hour"; to ask for a closer likeness, min_match=0.8'
            )
        delivery = Delivery(**{f.name: options.pop(f.name, f.default) for f in fields(Delivery)})
        if not sps > 0 or mark_delay < 0:
            raise InputError("sps must be above 0, and mark_delay 0 or more")
        if (symbols is None) == (not signal):
            raise InputError("give either symbols or a signal, and None for the other")
        rate_hz = options.get("rate_hz")
        if signal:
            symbols, options = _named(signal, options, is_complex)
        models = _models(symbols)
        for model in models:
            if model.rate_hz and rate_hz and model.rate_hz != rate_hz:
                raise InputError(
                    f"the model is for {model.rate_hz:g} samples a second and the stream has "
                    f"{rate_hz:g}: design it at the stream's rate"
                )

        def detector_at(rate_hz: float | None) -> Detector:
            keywords: dict[str, Any] = options | {"rate_hz": rate_hz}
            detector = Detector(models, **keywords)
            detector.prepare(is_complex, channels)
            compile_repair()
            return detector

        def cutter_at(rate_hz: float | None) -> Cutter:
            info = StreamInfo(is_complex=is_complex, channels=channels, rate_hz=rate_hz)
            return Cutter(delivery, models, info, options.get("bandwidth_hz"))

        item = item_type(is_complex, channels)
        relay = _Tagger(detector_at, cutter_at, item, models, int(mark_delay), rate_hz)
        super().__init__(relay)
        for port in (_PORT, _BURSTS):
            self.message_port_register_hier_out(port)
            self.msg_connect(relay, port, self, port)


def _named(
    signal: str, options: dict[str, Any], is_complex: bool
) -> tuple[list[Model], dict[str, Any]]:
    """Companion always passes max_offset_hz, so there 0 leaves the choice to the signal."""
    options = options | {"max_offset_hz": options.get("max_offset_hz") or None}
    info = StreamInfo(is_complex=is_complex, rate_hz=options.get("rate_hz"))
    return models_for([Signal(signal)], [], given_options(options), info)


def _models(symbols: Any) -> list[Model]:
    def loaded(item: Any) -> Any:
        return Model.load(os.fspath(item)) if isinstance(item, str | os.PathLike) else item

    is_list = isinstance(symbols, list | tuple)
    return as_models(list(map(loaded, symbols)) if is_list else loaded(symbols))


class _Tagger(Relay):
    def __init__(
        self,
        detector_at: Callable[[float | None], Detector],
        cutter_at: Callable[[float | None], Cutter],
        item: np.dtype[Any],
        models: list[Model],
        mark_delay: int,
        rate_hz: float | None,
    ) -> None:
        correlation = item_type(True, item.shape[0] if item.shape else 1)
        detector = detector_at(rate_hz)
        longest = max(len(model.template) for model in models)
        super().__init__("streamdet_detector", detector, item, [item, correlation], longest)
        template = np.pad(models[0].template, (0, longest - len(models[0].template)))
        self._taps = template[::-1].conj().astype(np.complex64).reshape(-1, *[1] * item.ndim)
        self._energies = {
            name: float(np.vdot(model.template, model.template).real)
            for name, model in by_name(models).items()
        }
        self._mark_delay = mark_delay
        self._detector_at, self._cutter_at = detector_at, cutter_at
        self._cutter = cutter_at(rate_hz)
        self._port = pmt.intern(_PORT)
        self.message_port_register_out(self._port)
        self.message_port_register_out(pmt.intern(_BURSTS))

    def start(self) -> bool:
        self._correlates = self.detail().noutputs() > 1
        self._publishes = not pmt.is_null(self.message_subscribers(self._port))
        self._cuts = not pmt.is_null(self.message_subscribers(pmt.intern(_BURSTS)))
        self._send_bursts([], final=True)  # those that a lock has cut short
        return super().start()

    def feed(self, samples: Array) -> None:
        if self._cuts and len(samples):
            self._cutter.append(Chunk(self.fed, samples))
        super().feed(samples)

    def accept(self, results: list[Detection]) -> None:
        for detection in results:
            self._tag(detection)
            self.report(detection)
        self._send_bursts(results, final=False)

    def finish(self) -> None:
        super().finish()
        self._send_bursts([], final=True)
        if self._cuts and self._ended:
            time.sleep(_LINGER_S)

    def _send_bursts(self, found: list[Detection], final: bool) -> None:
        for burst in self._cutter.cut(found, self.stage.settled, final) if self._cuts else ():
            pdu = encode_pdu(msgspec.to_builtins(burst.detection) | burst.fields(), burst.samples)
            self.message_port_pub(pmt.intern(_BURSTS), pmt.deserialize_str(pdu))

    def report(self, event: Event) -> None:
        if self._publishes:
            record = encode(msgspec.to_builtins(event))
            self.message_port_pub(self._port, pmt.deserialize_str(record))

    def change_rate(self, rate_hz: float) -> None:
        detector = self._detector_at(rate_hz)
        if detector.delay > self.longest_delay:
            raise InputError("the template would outgrow the block's buffer: restart the flowgraph")
        self.stage, self._cutter = detector, self._cutter_at(rate_hz)

    def _tag(self, detection: Detection) -> None:
        start, *estimates = corr_tags(
            detection,
            mark_delay=self._mark_delay,
            delay=self.delay,
            template_energy=self._energies[detection.template],
            rate_hz=self.stage.options.rate_hz,
        )
        if detection.offset_hz is not None:
            turn = math.tau * detection.offset_hz / self.stage.options.rate_hz
            estimates.append(Tag(estimates[0].sample, "freq_est", turn))
        if len(self._energies) > 1:
            estimates.append(Tag(estimates[0].sample, "template", detection.template))
        source = self.alias_pmt()
        for tag in (start, *estimates):
            key, value = pmt.intern(tag.key), pmt.to_pmt(tag.value)
            self.add_item_tag(0, tag.sample, key, value, source)
            if self._correlates and tag is not start:
                self.add_item_tag(1, start.sample, key, value, source)

    def writable(self) -> int:
        # A burst's first tag is one sample ahead of it, and the correlation looks a template ahead.
        return min(self.stage.settled - 1, self.fed - self.delay)

    def write(self, held: Array, zeros: int, outputs: list[Array]) -> None:
        _copy_delayed(held, zeros, outputs[0])
        if self._correlates:
            from scipy.signal import oaconvolve

            # Beside input n on output 0 stands the correlation of the window that starts at n + 1.
            window = np.empty((len(outputs[1]) + self.delay, *held.shape[1:]), held.dtype)
            _copy_delayed(held, zeros, window)
            outputs[1][:] = oaconvolve(window[1:], self._taps, "valid", axes=0)


def _copy_delayed(samples: Array, zeros: int, out: Array) -> None:
    """Fill ``out`` with some zeros, then the samples, then zeros again if they run out."""
    samples = samples[: max(len(out) - zeros, 0)]
    out[:zeros] = 0
    out[zeros : zeros + len(samples)] = samples
    out[zeros + len(samples) :] = 0
