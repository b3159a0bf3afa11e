"""How much of each burst to deliver, and in what form."""

import math
from dataclasses import dataclass

from streamdet.stream import InputError
from streamdet.units import parse_samples

MARGIN = 256
END = "end"
# Of a burst's margins as it is cut, and of a corrected burst: a second at 16 MS/s.
MOST_SAMPLES = 1 << 24


@dataclass(frozen=True, kw_only=True)
class Delivery:
    """Spans are counts of the stream's samples, or times such as "20ms"."""

    before: int | str | None = None  # the template's start. The default is 0 if corrected
    after: int | str | None = None  # its end; or "end", which is the default if corrected
    margin: int = MARGIN  # the default of both for a raw burst
    corrected: bool = False
    burst_rate_hz: float | None = None
    symbol_rate_hz: float | None = None
    burst_sps: int | None = None

    def __post_init__(self) -> None:
        rates = self.burst_rate_hz, self.symbol_rate_hz, self.burst_sps
        if any(rate is not None and not 0 < rate < math.inf for rate in rates):
            raise InputError("--burst-rate, --symbol-rate and --burst-sps must be above 0")
        if any(rates) and not self.corrected:
            raise InputError("--burst-rate, --symbol-rate and --burst-sps need --corrected")
        if self.burst_sps and not self.symbol_rate_hz:
            raise InputError("--burst-sps needs the signal's --symbol-rate")
        if self.burst_sps and self.burst_rate_hz:
            raise InputError("give --burst-sps or --burst-rate, not both")
        if str(self.before).strip().lower() == END:
            raise InputError("only --after can be `end`: give --before in samples or as a time")

    def spans(self, rate_hz: float | None) -> tuple[int, int | None]:
        """The samples before and after the template. None is to the end of the transmission."""
        before, after = (0, END) if self.corrected else (self.margin, self.margin)
        before = _samples(before if self.before is None else self.before, rate_hz)
        after = after if self.after is None else self.after
        return before, None if str(after).strip().lower() == END else _samples(after, rate_hz)


def _samples(span: int | str, rate_hz: float | None) -> int:
    count = parse_samples(span, rate_hz)
    if count > MOST_SAMPLES:
        raise InputError(
            f"{span} is over {MOST_SAMPLES:,} samples beside a burst: shorten --before or --after, "
            "or record the stream with `play`"
        )
    return count
