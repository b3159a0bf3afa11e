"""Detect in many or huge files on Dask workers, with the events of one sequential pass.

A file is cut into shares. A worker reads the detector's `memory` before its share and its `delay`
after, and keeps the events that fall inside. Dask repeats the shares of a worker that dies.
"""

import dataclasses
import logging
import os
import signal
from collections import deque
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from streamdet.detector.detector import Detector
from streamdet.flow.detecting import Detecting, Search, cores
from streamdet.flow.inputs import Input, open_input
from streamdet.flow.meter import Meter
from streamdet.flow.pump import pump
from streamdet.flow.stopping import stop
from streamdet.sinks.memory import MemorySink
from streamdet.sources.files import antenna_paths
from streamdet.sources.open import is_file
from streamdet.stream import Chunk, Event, Gap, InputError, Retune

log = logging.getLogger("streamdet")

SHARE_SAMPLES = 1 << 27  # of every channel together
MOST_SHARES = 100_000  # of one file
CONNECT_TIMEOUT_S = 10


class Share(NamedTuple):
    """The indices whose events a worker reports, and the wider stretch that it reads."""

    own: range
    read: range


class Finding(NamedTuple):
    events: list[Event]
    samples: int
    nonfinite: int


def split(whole: range, size: int, before: int, after: int) -> list[Share]:
    """Shares of `size` indices, each read with this much overlap."""
    if len(whole) > size * MOST_SHARES:
        raise InputError(f"that makes over {MOST_SHARES:,} shares of one file: raise --share")
    return [
        Share(
            range(start, min(start + size, whole.stop)),
            range(max(start - before, whole.start), min(start + size + after, whole.stop)),
        )
        for start in whole[::size]
    ]


def scan(search: Search, spec: str, settings: dict[str, Any], share: Share) -> Finding:
    """A worker's job."""
    own, read = share
    collector = MemorySink()
    settings = settings | {"start": read.start, "duration": len(read)}
    with open_input(spec, integers=search.takes_integers, **settings) as source:
        stage = Detecting(search, source.feed.info)
        pump(source.items, stage, [collector], Meter())
    nonfinite = stage.nonfinite
    if nonfinite and own != read:
        # Those in the overlap belong to the neighbours.
        nonfinite = scan(search, spec, settings, Share(own, own)).nonfinite
    events: list[Event] = []
    samples = len(own)
    for event in collector.take():
        if isinstance(event, Retune) and event.rate_hz != source.feed.info.rate_hz:
            raise InputError(f"{spec} changes its sample rate: read it without --cluster")
        if isinstance(event, Gap) and event.lost:
            lost = range(max(event.sample, own.start), min(event.end, own.stop))
            events += [Gap(sample=lost.start, lost=len(lost))] if lost else []
            samples -= len(lost)
        elif event.sample in own or event.sample < own.start == read.start:
            events.append(event)
    return Finding(events, samples, nonfinite)


def stitch(events: Iterator[Event | None], frequency_hz: float | None) -> Iterator[Event | None]:
    """Join a gap that shares cut in two, and drop a retune that a share only rediscovered."""
    held: Gap | None = None
    for event in events:
        if held and held.lost and event:
            if isinstance(event, Gap) and event.lost and event.sample == held.end:
                event = replace(held, lost=held.lost + event.lost)
            else:
                yield held
            held = None
        if isinstance(event, Gap) and event.lost:
            held = event
        elif not isinstance(event, Retune):
            yield event
        elif event.frequency_hz != frequency_hz:
            frequency_hz = event.frequency_hz
            yield event
    if held:
        yield held


class Job:
    """One file's shares, which are under way as soon as this is made."""

    def __init__(
        self,
        client: Any,
        search: Search,
        detector: Detector,
        source: Input,
        settings: dict[str, Any],
        size: int | None,
    ) -> None:
        info, spec = source.feed.info, source.feed.name
        if source.length is None or not is_file(spec) or source.feed.live:
            raise InputError(f"--cluster reads files once and at full speed, so not {spec}")
        self.source = source
        self.nonfinite = 0
        self._reopen = partial(open_input, spec, **settings)
        whole = range(source.start, source.start + source.length)
        size = size or max(SHARE_SAMPLES // info.channels, 8 * detector.memory)
        # Workers have a working folder of their own.
        spec = ",".join(str(path.absolute()) for path in antenna_paths(spec))
        job = partial(scan, search, spec, settings)
        shares = split(whole, size, detector.memory, detector.delay)
        self._futures = deque(client.submit(job, share, pure=False) for share in shares)

    def results(self, meter: Meter, file: str | None) -> Input:
        """The file as a source of events, in order."""
        events = stitch(self._gathered(meter), self.source.feed.info.frequency_hz)
        pause = Chunk(0, np.empty(0))
        items = (replace(event, file=file) if event else pause for event in events)
        return dataclasses.replace(self.source, items=items)

    def _gathered(self, meter: Meter) -> Iterator[Event | None]:
        from distributed import KilledWorker

        while self._futures:
            try:
                finding = self._futures.popleft().result()
            except (KilledWorker, CancelledError) as error:
                name = self.source.feed.name
                raise InputError(f"{name}: the cluster lost a share: see its logs") from error
            meter.samples += finding.samples
            self.nonfinite += finding.nonfinite
            yield from finding.events
            yield None
        with self._reopen() as now:
            if now.length != self.source.length:
                log.warning(f"{now.feed.name} has grown: read {self.source.length:,} samples of it")


@contextmanager
def connect(cluster: str) -> Iterator[Any]:
    """A Dask client: of "local", of that many local workers, or of a scheduler's address."""
    try:
        from distributed import Client, LocalCluster
    except ImportError as error:
        raise InputError("--cluster needs Dask: pip install 'streamdet[cluster]'") from error
    with ExitStack() as stack:
        target: Any = cluster
        if cluster == "local" or (cluster.isdecimal() and int(cluster)):
            local = LocalCluster(
                n_workers=cores() if cluster == "local" else int(cluster),
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
                silence_logs=logging.ERROR,
            )
            target = stack.enter_context(local)
        try:
            client = Client(target, timeout=CONNECT_TIMEOUT_S)
        except (OSError, ValueError) as error:
            raise InputError(
                f"no Dask scheduler at {cluster}: give tcp://HOST:8786, local or a number"
            ) from error
        stack.enter_context(client)
        if target is not cluster:
            stack.callback(_dismiss, target)
        yield client


def _dismiss(local: Any) -> None:
    """Workers hold nothing of value, and closing would wait for the shares that they are on."""
    for nanny in list(local.workers.values()):
        if stop.signal and nanny.pid:
            nanny.close_gracefully()  # or it would start another
            with suppress(ProcessLookupError):
                os.kill(nanny.pid, signal.SIGTERM)
