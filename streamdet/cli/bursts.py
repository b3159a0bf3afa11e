"""The flags that say how much of each burst ``detect`` delivers, and in what form."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from cyclopts import Parameter

from streamdet.cli.options import COUNT, NUMBER, POSITIVE, Flags
from streamdet.extract.options import MARGIN, Delivery
from streamdet.sinks.base import Sink
from streamdet.sinks.bursts import BurstLines, BurstSamples
from streamdet.sources.formats import parse_datatype
from streamdet.stream import InputError


@Parameter(name="*", group="Bursts")
@dataclass(frozen=True, kw_only=True)
class BurstFlags(Flags):
    """Each detection's samples, for FOLDER/, for a link with send=bursts, or for standard output.

    Parameters
    ----------
    before
        How much to deliver before the template: samples, or a time such as 2ms.
    after
        How much after it; or end, for all to the end of the transmission.
    margin
        The default of both, in samples. With --corrected their defaults are 0 and end.
    corrected
        Repair each burst, move it to 0 Hz, filter it, and correct its timing, phase and gain.
    burst_rate_hz
        Resample corrected bursts to this rate. The default is the stream's.
    symbol_rate_hz
        Symbols per second. Corrected bursts then pass the matched filter, are fitted to their
        payload too, and have one sample at the centre of each symbol.
    burst_sps
        With --symbol-rate, this many samples a symbol.
    to_format
        Write the bursts' bare samples to standard output in this format, such as cf32_le.
    """

    before: str | None = None
    after: str | None = None
    margin: Annotated[int, COUNT] = MARGIN
    corrected: bool = False
    burst_rate_hz: Annotated[float | None, NUMBER, POSITIVE, Parameter(name="--burst-rate")] = None
    symbol_rate_hz: Annotated[float | None, NUMBER, POSITIVE, Parameter(name="--symbol-rate")] = (
        None
    )
    burst_sps: Annotated[int | None, COUNT, POSITIVE] = None
    to_format: str | None = None

    def delivery(self) -> Delivery:
        """The flags as the library takes them."""
        return Delivery(**{k: v for k, v in self.keywords().items() if k != "to_format"})

    def standard_output(self, to: Sequence[str]) -> Sink | None:
        """The sink that takes the place of "-", if bursts are to go there."""
        if self.to_format:
            datatype = parse_datatype(self.to_format)
            if to and "-" not in to:
                raise InputError("--to-format is for standard output: add --to -, or leave it out")
            if self.corrected and not datatype.is_complex:
                raise InputError("corrected bursts are IQ: give --to-format cf32_le")
            return BurstSamples(datatype)
        # A terminal keeps its table. So does a pipe its plain records, beside other destinations.
        is_only = tuple(to) in ((), ("-",))
        return BurstLines() if self._are_given and is_only and not sys.stdout.isatty() else None

    def check_taken(self, sinks: Sequence[Sink]) -> None:
        """Refuse to make bursts that would go nowhere."""
        if self._are_given and not any(sink.wants == "bursts" for sink in sinks):
            raise InputError(
                "no destination takes bursts: give --to FOLDER/, add ?send=bursts to a link, or "
                "pipe standard output"
            )

    @property
    def _are_given(self) -> bool:
        return self.corrected or self.before is not None or self.after is not None
