"""Play a recording as a radio would: again and again, or at its own pace."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing

from msgspec.structs import replace

from streamdet.stream import Chunk, Gap, InputError, Item, Retune, Source

_SLICE_S = 0.005  # of samples at a time, when paced
_LONGEST_SLEEP_S = 0.05


class Looped(Source):
    """A source reopened at each end, for ever. Indices count on, and times are the first pass's."""

    def __init__(self, reopen: Callable[[], Source]) -> None:
        self._reopen = reopen
        self._source = reopen()
        self.info = self._source.info

    def __iter__(self) -> Iterator[Item]:
        shift = 0
        opening = tuning = (self.info.rate_hz, self.info.frequency_hz)
        while True:
            first = end = None
            with closing(self._source):
                for item in self._source:
                    if isinstance(item, Chunk):
                        first = item.start if first is None else first
                        end = item.end
                        yield Chunk(item.start + shift, item.samples, () if shift else item.tags)
                    else:
                        first = item.sample if first is None else first
                        if isinstance(item, Retune):
                            tuning = (item.rate_hz, item.frequency_hz)
                        else:
                            end = item.end
                        yield replace(item, sample=item.sample + shift)
            if first is None or end is None or end == first:
                return
            if tuning != opening:
                tuning = opening
                yield Retune(sample=end + shift, rate_hz=tuning[0], frequency_hz=tuning[1])
            shift += end - first
            self._source = self._reopen()

    def close(self) -> None:
        self._source.close()


class Paced(Source):
    """Hands out each sample when a radio would have. A slow reader catches up and loses none."""

    def __init__(self, source: Source) -> None:
        if not source.info.rate_hz:
            raise InputError("--realtime needs the sample rate: give --rate")
        self._source = source
        self._rate_hz = source.info.rate_hz
        self.info = source.info

    def __iter__(self) -> Iterator[Item]:
        rate_hz = self._rate_hz
        due = time.monotonic()
        for item in self._source:
            if isinstance(item, Chunk) and len(item.samples):
                step = max(round(rate_hz * _SLICE_S), 1)
                for at in range(0, len(item.samples), step):
                    start, samples = item.start + at, item.samples[at : at + step]
                    due += len(samples) / rate_hz
                    while (wait_s := due - time.monotonic()) > _LONGEST_SLEEP_S:
                        yield Chunk(start, samples[:0])
                        time.sleep(_LONGEST_SLEEP_S)
                    time.sleep(max(wait_s, 0))
                    tags = [tag for tag in item.tags if start <= tag.sample < start + step]
                    yield Chunk(start, samples, tags)
                continue
            if isinstance(item, Gap):
                due += (item.lost or 0) / rate_hz
            elif isinstance(item, Retune):
                rate_hz = item.rate_hz or rate_hz
            yield item

    def close(self) -> None:
        self._source.close()
