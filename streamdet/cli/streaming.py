"""What the streaming commands share: open the sinks, run the pump, show how it goes."""

import dataclasses
import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from streamdet.cli.display import Status, TableSink, summarise
from streamdet.cli.options import OutputFlags, SampleOutputFlags, SourceFlags
from streamdet.flow.bookmark import Bookmark
from streamdet.flow.inputs import Input, open_input
from streamdet.flow.meter import Meter
from streamdet.flow.pump import pump
from streamdet.flow.stages import Stage
from streamdet.flow.stopping import stop
from streamdet.output import check_apart
from streamdet.sinks.base import Product, Sink
from streamdet.sinks.open import files_of_destination, open_sink
from streamdet.sources.files import files_behind, files_made_by
from streamdet.sources.formats import parse_datatype
from streamdet.stream import InputError, StreamInfo
from streamdet.wire.endpoint import SCHEMES
from streamdet.wire.notes import standing


@dataclass
class Session:
    """One command's sinks and totals."""

    sinks: Sequence[Sink]
    meter: Meter
    status_interval_s: float | None
    complete: bool = True  # what the sinks are told at the end
    models: Sequence[Any] = ()  # for the sinks, as in Feed
    bookmark: Bookmark = field(default_factory=Bookmark)

    def run(self, source: Input, stage: Stage) -> None:
        """Pump one source to its end."""
        feed = replace(source.feed, info=stage.info, models=self.models)
        for sink in self.sinks:
            sink.begin(feed)
        self.meter.full_scale = source.feed.info.full_scale
        items = self.bookmark.follow(source, stage, self.meter)
        status = Status(self.meter, stage, self.sinks, source.length, self.status_interval_s)
        with closing(status):
            pump(
                items,
                stage,
                self.sinks,
                self.meter,
                live=feed.live,
                tick=status.tick,
                unread=source.unread,
            )
        # A signal is how a live stream ends, whereas it cuts short a replay, or a block that is
        # about to be restarted.
        if stop.signal and (not feed.live or standing().returns):
            self.complete = False


@contextmanager
def open_session(
    output: OutputFlags,
    product: Product,
    inputs: Sequence[str | Path] = (),
    stdout: Sink | None = None,
) -> Iterator[Session]:
    """Open the sinks, ahead of the source so that subscribers can join, and close them all.

    `stdout` takes the place of the usual sink for "-".
    """
    if not output.to and product == "samples":
        raise InputError("nowhere to send the samples: give --to FILE or --to tcp://127.0.0.1:5555")
    specs = output.to or ("-",)
    if len({Path(spec).resolve() for spec in specs}) < len(specs):
        raise InputError("a destination is given twice: give each --to once")
    written = [path for spec in specs for path in files_of_destination(spec, product)]
    check_apart(
        files_behind([*inputs, *(spec for spec in specs if "://" in spec)]),
        written + files_made_by(inputs),
    )
    sinks: list[Sink] = []
    session = Session(sinks, Meter(), output.status)
    with ExitStack() as stack:
        for spec in specs:
            if spec == "-" and stdout:
                sinks.append(stdout)
            elif spec == "-" and product == "events" and sys.stdout.isatty():
                sinks.append(TableSink())
            else:
                sinks.append(open_sink(spec, product, overwrite=output.overwrite))
            stack.push(partial(_close, sinks[-1], session))
        if any(str(spec).startswith(SCHEMES) for spec in inputs):
            # Subscribing sets the sender going, and a live one cannot be made to wait afterwards.
            for sink in sinks:
                sink.await_receivers()
        yield session
    summarise(session.meter, product)


def introduce(source: Input) -> None:
    """Say what was understood of a source."""
    if source.description:
        logging.getLogger("streamdet").info("%s", source.description)


def _close(sink: Sink, session: Session, error: object, *_: object) -> None:
    sink.close(session.complete and error is None)


def stream(
    spec: str,
    reading: SourceFlags,
    output: SampleOutputFlags,
    make_stage: Callable[[StreamInfo], Stage],
    other_inputs: Sequence[Path] = (),
    *,
    keeps_format: bool = False,
) -> None:
    """Run a command that turns one source into samples, and writes over none of its inputs.

    With `keeps_format`, samples are by default written in the source's own format.
    """
    asked = output.to_format
    datatype = None if asked in (None, "input") else parse_datatype(asked or "")
    if asked and output.to and all("://" in spec for spec in output.to):
        raise InputError("--to-format is for files and standard output: leave it out for a link")
    with (
        open_session(output, "samples", [spec, *other_inputs]) as session,
        open_input(spec, copied=True, **reading.keywords()) as source,
    ):
        introduce(source)
        stage = make_stage(source.feed.info)
        if asked == "input" and not source.datatype:
            raise InputError(f"{spec} is no file or pipe: name a format, as in --to-format cu8")
        if source.datatype and (asked == "input" or (keeps_format and not asked)):
            datatype = dataclasses.replace(source.datatype, is_complex=stage.info.is_complex)
        feed = replace(source.feed, datatype=datatype, insists=bool(asked))
        session.run(dataclasses.replace(source, feed=feed), stage)
