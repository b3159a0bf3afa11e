"""The one loop that moves a stream from its source, through a stage, to its sinks."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

from streamdet.flow.meter import Meter
from streamdet.flow.stages import Output, Stage
from streamdet.flow.stopping import Stopped, explain, stop
from streamdet.sinks.base import Sink
from streamdet.stream import Burst, Chunk, Event, Gap, InputError

DRAIN_INTERVAL_S = 0.001
DRAIN_SHARE = 0.2  # of the time, at most: a long template makes a partly filled batch costly
SLOW_SOURCE_S = 0.001  # a source that takes this long to deliver leaves time to spare


def pump(
    items: Iterable[Chunk | Event],
    stage: Stage,
    sinks: Sequence[Sink],
    meter: Meter,
    *,
    live: bool = False,
    tick: Callable[[], None] = lambda: None,
    unread: Callable[[], Gap | None] = lambda: None,
) -> None:
    """Take all the `steps`, and call `tick` after each."""
    for _ in steps(items, stage, sinks, meter, live, unread):
        tick()


def steps(
    items: Iterable[Chunk | Event],
    stage: Stage,
    sinks: Sequence[Sink],
    meter: Meter,
    live: bool,
    unread: Callable[[], Gap | None],
) -> Iterator[None]:
    """Run until the source ends or a signal arrives, and yield after every item.

    The stage is flushed even if the source fails, so that no result in hand is lost. After a
    failure or a signal, `unread` gives the gap for what the source was sent and did not deliver.
    """

    def deliver(outputs: Iterable[Output]) -> None:
        for _, alike in groupby(outputs, type):
            _deliver(list(alike), sinks, meter)

    def interrupt(event: Event) -> None:
        # One by one, so that the results in hand get out even if the stage refuses the event.
        for output in stage.interrupt(event):
            deliver([output])

    if live:
        stage.prepare_for_live()
    failures: list[Exception] = []
    unstarted = list(sinks)
    next_drain = 0.0
    asked = time.perf_counter()
    for item in _until_stopped(iter(items), failures):
        arrived = time.perf_counter()
        if isinstance(item, Chunk):
            waiting = not len(item.samples)
            if not waiting:
                while unstarted:
                    unstarted.pop().start()
                meter.count_samples(item)
                deliver(stage.process(item))
            if waiting or (arrived >= next_drain and (live or arrived - asked > SLOW_SOURCE_S)):
                began = time.perf_counter()
                deliver(stage.drain())
                cost_s = time.perf_counter() - began
                next_drain = began + max(DRAIN_INTERVAL_S, cost_s / DRAIN_SHARE)
        else:
            interrupt(item)
        asked = time.perf_counter()
        meter.busy_s += asked - arrived
        yield
    if (failures or stop.signal) and (gap := unread()):
        interrupt(gap)
    deliver(stage.flush())
    if failures:
        raise failures[0]
    # A radio that was given up on before its first sample must not empty earlier results.
    for sink in () if live and stop.signal else unstarted:
        sink.start()


def _until_stopped(
    items: Iterator[Chunk | Event], failures: list[Exception]
) -> Iterator[Chunk | Event]:
    """A signal may break into the wait for an item, but not into the work on one."""
    try:
        while True:
            stop.deferred = False
            item = None if stop.signal else next(items, None)
            stop.deferred = True
            if item is None:
                return
            yield item
    except Stopped:
        pass
    except (InputError, OSError) as error:
        failures.append(InputError(explain(error)))
    finally:
        stop.deferred = True


def _deliver(outputs: list[Any], sinks: Sequence[Sink], meter: Meter) -> None:
    """Hand the sinks some outputs of one type. A closed pipe ends the run if no other is left."""
    if not isinstance(outputs[0], Chunk | Burst):
        meter.count_events(outputs)
    for sink in sinks:
        try:
            if not sink.abandoned:
                _write(outputs, sink)
        except BrokenPipeError:
            sink.abandoned = True
            if all(each.abandoned for each in sinks):
                raise


def _write(outputs: list[Any], sink: Sink) -> None:
    if isinstance(outputs[0], Chunk):
        for chunk in outputs if sink.wants == "samples" else ():
            sink.write_samples(chunk)
    elif isinstance(outputs[0], Burst):
        for burst in outputs if sink.wants == "bursts" else ():
            sink.write_burst(burst)
    else:
        sink.write_events(outputs)
