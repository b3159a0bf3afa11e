"""What a streaming command shows: a table of records, a status line and a closing summary."""

import logging
import os
import sys
import time
from collections.abc import Sequence
from typing import Any

import msgspec

from streamdet.cli.standard_streams import ERASE_LINE
from streamdet.flow.meter import Meter, Reporter
from streamdet.flow.stages import Stage
from streamdet.sinks.base import Product, Sink
from streamdet.stream import Detection, Event, Gap
from streamdet.units import format_number
from streamdet.wire.notes import BLOCK_VARIABLE

log = logging.getLogger("streamdet")

REFRESH_S = 0.25
BAR_WIDTH = 20
# Field, width and format of each numeric column.
COLUMNS = (
    ("sample", 12, "d"),
    ("time_s", 12, ".6f"),
    ("score", 7, ".1f"),
    ("match", 6, ".2f"),
    ("snr_db", 7, ".1f"),
    ("phase_rad", 10, ".2f"),
    ("offset_hz", 10, ".1f"),
)


class TableSink(Sink):
    """Records as rows on a terminal."""

    def __init__(self) -> None:
        self._heading = " ".join(name.rjust(width) for name, width, _ in COLUMNS) + "  template\n"

    def write_event(self, event: Event) -> None:
        # Names come from files and from the network, and must not drive the terminal.
        row = "".join(c if c.isprintable() else "?" for c in _row(event))
        print(f"{ERASE_LINE}{self._heading}{row}", flush=True)
        self._heading = ""


def _row(event: Event) -> str:
    if isinstance(event, Detection):
        cells = [_cell(getattr(event, name), form).rjust(width) for name, width, form in COLUMNS]
        receiver = None if event.channel is None else f"channel {event.channel}"
        words = [" ".join(cells), event.template, receiver, event.utc]
    elif isinstance(event, Gap):
        lost = "an unknown number of" if event.lost is None else f"{event.lost:,}"
        words = [f"{event.sample:12d}", f"gap: {lost} samples lost"]
    else:
        tuning = ((event.frequency_hz, "Hz"), (event.rate_hz, "S/s"))
        known = (format_number(value, unit) for value, unit in tuning if value is not None)
        words = [f"{event.sample:12d}", "retuned: " + ", ".join(known)]
    return "  ".join(filter(None, [*words, event.file]))


def _cell(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


class Status:
    """JSON every `interval_s` if that is given; otherwise one live line, on a terminal."""

    def __init__(
        self,
        meter: Meter,
        stage: Stage,
        sinks: Sequence[Sink],
        length: int | None,
        interval_s: float | None,
    ) -> None:
        self._meter, self._stage, self._sinks, self._length = meter, stage, sinks, length
        self._reporter = Reporter(meter)
        self._block = os.environ.get(BLOCK_VARIABLE)
        self._as_json = interval_s is not None
        # The blocks of a flowgraph share one terminal, so only its detectors draw on it.
        self._as_line = sys.stderr.isatty() and (not self._block or bool(stage.readings()))
        self._interval_s = interval_s or REFRESH_S
        self._due = time.monotonic() + self._interval_s
        self._before = meter.samples + meter.lost

    def tick(self) -> None:
        if (self._as_json or self._as_line) and time.monotonic() >= self._due:
            self._due = time.monotonic() + self._interval_s
            self._show()

    def close(self) -> None:
        if self._as_json:
            self._show()
        elif self._as_line:
            print(ERASE_LINE, end="", file=sys.stderr, flush=True)

    def _show(self) -> None:
        figures = self._reporter.report() | self._stage.readings()
        figures["dropped"] = sum(sink.dropped for sink in self._sinks)
        if self._as_json:
            text = msgspec.json.encode({"type": "status", "block": self._block, **figures}).decode()
            sys.stderr.write(text + "\n")
        else:
            columns = os.get_terminal_size(sys.stderr.fileno()).columns or 80
            sys.stderr.write(ERASE_LINE + self._line(figures)[: columns - 1])
        sys.stderr.flush()

    def _line(self, figures: dict[str, Any]) -> str:
        parts = [rough_rate(figures["rate_hz"]), f"load {figures['load']:.0%}"]
        if self._length:
            done = min((figures["samples"] + figures["lost"] - self._before) / self._length, 1)
            parts[1:] = []
            parts.insert(0, f"[{'#' * round(done * BAR_WIDTH):{BAR_WIDTH}}] {done:.0%}")
        if figures.get("noise_dbfs") is not None:
            parts.append(f"noise {figures['noise_dbfs']:.1f} dBFS")
        if "noise_dbfs" in figures or figures["detections"]:
            parts.append(f"found {figures['detections']:,}")
        if "repaired" in figures:
            parts.append(f"repaired {figures['repaired']:,}")
        parts.append(f"lost {figures['lost']:,}{'+?' if self._meter.uncounted_gaps else ''}")
        if figures["dropped"]:
            parts.append(f"dropped {figures['dropped']:,}")
        if figures["clipping"] is not None:
            parts.append(f"clipping {figures['clipping']:.1%}")
        return "  ".join(parts)


def rough_rate(rate_hz: float) -> str:
    """A measured rate, to three digits."""
    return format_number(float(f"{rate_hz:.3g}"), "S/s")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _extent(meter: Meter) -> str:
    if not meter.lost:
        return "of unknown length"
    return f"with {'over ' if meter.uncounted_gaps else ''}{counted(meter.lost, 'sample')} lost"


def summarise(meter: Meter, product: Product) -> None:
    """The closing line."""
    parts = [counted(meter.detections, "detection")] if product == "events" else []
    if meter.samples or product == "samples":
        elapsed_s = time.perf_counter() - meter.began
        parts.append(f"{counted(meter.samples, 'sample')} in {elapsed_s:.2f} s")
    if meter.gaps:
        parts.append(f"{counted(meter.gaps, 'gap')} {_extent(meter)}")
    log.info("%s", ", ".join(parts))
