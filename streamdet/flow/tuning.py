"""The extraction of a channel as a stage."""

from collections.abc import Sequence

from msgspec.structs import replace

from streamdet.dsp.framing import MOST_CHANNELS
from streamdet.extract.tuner import Tuner
from streamdet.flow.stages import Output, Transform
from streamdet.stream import Chunk, Event, InputError, Retune, StreamInfo, Tag


class Tuning(Transform):
    """`info` describes the input. The output's rate and centre frequency are the channel's."""

    def __init__(self, info: StreamInfo, offset_hz: float, bandwidth_hz: float | None) -> None:
        if not info.rate_hz:
            raise InputError("--offset and --bandwidth need the sample rate: give --rate")
        if info.channels > MOST_CHANNELS:
            raise InputError(f"at most {MOST_CHANNELS} channels can be tuned: check --channels")
        self._tuner = Tuner(info.rate_hz, offset_hz, bandwidth_hz, info.is_complex, info.channels)
        self._offset_hz, self._rate_hz = offset_hz, info.rate_hz
        sent = StreamInfo(
            channels=info.channels,
            rate_hz=info.rate_hz / self._tuner.decimation,
            frequency_hz=self._centre(info.frequency_hz),
        )
        super().__init__(self._tuner, sent, self._tuner.decimation)

    def process(self, chunk: Chunk) -> Sequence[Output]:
        return super().process(replace(chunk, tags=list(map(self._retagged, chunk.tags))))

    def mark(self, event: Event) -> Event:
        if isinstance(event, Retune):
            if event.rate_hz and event.rate_hz != self._rate_hz:
                self._tuner.change_rate(event.rate_hz)
                self._rate_hz = event.rate_hz
            event = replace(event, frequency_hz=self._centre(event.frequency_hz))
        return super().mark(event)

    def _centre(self, frequency_hz: float | None) -> float | None:
        return None if frequency_hz is None else frequency_hz + self._offset_hz

    def _retagged(self, tag: Tag) -> Tag:
        if not isinstance(tag.value, int | float) or not isinstance(tag.key, str):
            return tag
        if tag.key == "rx_rate":
            return replace(tag, value=tag.value / self._tuner.decimation)
        return replace(tag, value=self._centre(tag.value)) if tag.key == "rx_freq" else tag
