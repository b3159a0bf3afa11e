"""``streamdet detect``."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, Any

from cyclopts import Parameter

from streamdet.cli.batch import Skipped
from streamdet.cli.bursts import BurstFlags
from streamdet.cli.display import counted
from streamdet.cli.looking import LookingFlags
from streamdet.cli.options import (
    COUNT,
    POSITIVE,
    DetectorFlags,
    OutputFlags,
    SourceFlags,
)
from streamdet.cli.page import Runner, open_page
from streamdet.cli.streaming import Session, introduce, open_session
from streamdet.detector.detector import Detector
from streamdet.extract.options import Delivery
from streamdet.flow.detecting import Detecting, Search, cores
from streamdet.flow.inputs import open_input
from streamdet.flow.stages import Stage
from streamdet.flow.stopping import stop
from streamdet.kfda.design import design
from streamdet.output import as_text
from streamdet.sources.folders import expand
from streamdet.sources.open import is_file, open_source
from streamdet.sources.simulator import qpsk_template
from streamdet.stream import InputError, StreamInfo
from streamdet.wire.endpoint import SCHEMES

log = logging.getLogger("streamdet")

THREADED_CHUNK_SAMPLES = 1 << 22  # enough that handing it out to threads pays


def detect(
    source: list[str],
    /,
    *,
    looking: LookingFlags = LookingFlags(),
    options: DetectorFlags = DetectorFlags(),
    reading: SourceFlags = SourceFlags(),
    output: OutputFlags = OutputFlags(),
    bursts: BurstFlags = BurstFlags(),
    web: Annotated[str | None, Parameter(group="Output")] = None,
    cluster: Annotated[str | None, Parameter(group="Cluster")] = None,
    share: Annotated[int | None, COUNT, POSITIVE, Parameter(group="Cluster")] = None,
) -> int:
    """Find templates in a stream or in files.

    Parameters
    ----------
    source
        Files or folders; A,B,C for one file per antenna; - for standard input; tcp:// or ipc://
        (ZeroMQ); udp://; rtl_tcp://, spyserver://, kraken://, soapy: or sim:.
    web
        Serve a live page at this port of 127.0.0.1, or at HOST:PORT.
    cluster
        Spread files over Dask: a scheduler's address, local, or a number of local workers.
    share
        With --cluster, the samples in each piece of work.
    """
    if share and not cluster:
        raise InputError("--share is for a cluster: give --cluster too, or leave it out")
    if web and cluster:
        raise InputError("workers return records, not samples: leave out --web or --cluster")
    delivery, stdout = bursts.delivery(), bursts.standard_output(output.to)
    specs = expand(source)
    if len(specs) > 1 and (reading.loop or not all(map(is_file, specs))):
        raise InputError("only files can be read in turn, and only once: give one source")
    from_files = is_file(specs[0]) and specs != ["-"] and not (cluster or reading.realtime)
    keywords = options.keywords(threads=cores() if from_files else 1)
    search = looking.search(keywords)
    settings = reading.keywords() | {"separate": options.separate}
    is_short = all(len(model.template) < THREADED_CHUNK_SAMPLES >> 8 for model in search.models)
    if from_files and keywords["threads"] > 1 and is_short:  # else it holds too few blocks to cut
        settings["chunk_samples"] = THREADED_CHUNK_SAMPLES
    with (
        open_page(web) as runner,
        open_session(output, "events", [*specs, *looking.paths], stdout) as session,
    ):
        bursts.check_taken(session.sinks)
        if len(specs) > 1 and not all(sink.takes_many for sink in session.sinks):
            raise InputError("SigMF annotations are for one capture: use .jsonl or .csv for many")
        run = _Run(session, search, settings, names_files=len(specs) > 1 or specs != source)
        if cluster:
            run.on_cluster(specs, cluster, share)
        else:
            run.in_turn(specs, delivery, runner)
        run.skipped.explain(len(specs))
    if run.skipped.count:
        log.error("skipped %d of %s", run.skipped.count, counted(len(specs), "file"))
    elif run.advice and not session.meter.detections:
        log.info("%s", run.advice())
    return int(run.skipped.count > 0)


@dataclass
class _Run:
    session: Session
    search: Search
    settings: dict[str, Any]
    names_files: bool
    skipped: Skipped = field(default_factory=Skipped)
    advice: Callable[[], str] | None = None  # for when nothing is found
    _best_score: float = 0.0
    _thresholds: set[str] = field(default_factory=set)

    def in_turn(self, specs: Sequence[str], delivery: Delivery, runner: Runner) -> None:
        wanted = [sink.wants for sink in self.session.sinks]
        if specs[0].startswith(SCHEMES):
            # A live sender would fill the queue while the kernels compile.
            with suppress(InputError):
                Search([design(qpsk_template())], {"pfa": 1e-3}).detector(StreamInfo())
        integers = self.search.takes_integers and set(wanted) <= {"events"}
        reading = self.settings | {"integers": integers, "copied": bool({*wanted} - {"events"})}
        for spec in specs:
            with self._survived(spec), open_input(spec, **reading) as source:
                introduce(source)
                file = spec if self.names_files else None
                stage = Detecting(
                    self.search, source.feed.info, wanted, delivery=delivery, file=file
                )
                self._begin(stage.search, stage.detector)
                runner(self.session, source, stage)
                _report_nonfinite(spec, stage.nonfinite)
                if stage.detector.best_score >= self._best_score:
                    again = spec if is_file(spec) and source.length and not stop.signal else None
                    self._best_score = stage.detector.best_score
                    self.advice = partial(self._explain_silence, stage, again)
            if stop.signal:
                break

    def on_cluster(self, specs: Sequence[str], cluster: str, share: int | None) -> None:
        from streamdet.flow.cluster import Job, connect

        if any(sink.wants != "events" for sink in self.session.sinks):
            raise InputError(
                "workers return records, not samples: leave out that --to or --cluster"
            )
        with connect(cluster) as client:
            jobs = {}
            for spec in specs:
                with self._survived(spec), open_input(spec, **self.settings) as source:
                    introduce(source)
                    search = self.search.on(source.feed.info)
                    detector = search.detector(source.feed.info)
                    self._begin(search, detector)
                    jobs[spec] = Job(client, search, detector, source, self.settings, share)
            for spec, job in jobs.items():
                with self._survived(spec):
                    file = as_text(spec) if self.names_files else None
                    results = job.results(self.session.meter, file)
                    self.session.run(results, Stage(results.feed.info))
                    _report_nonfinite(spec, job.nonfinite)
                if stop.signal:
                    break

    @contextmanager
    def _survived(self, spec: str) -> Iterator[None]:
        """Among many files, a bad one is reported and left."""
        try:
            yield
        except InputError as error:
            if not self.names_files:
                raise
            self.skipped.add(spec, error)
            self.session.complete = False

    def _begin(self, search: Search, detector: Detector) -> None:
        """Tell the sinks what is sought, and the user the threshold."""
        self.session.models = () if search.options.get("envelope") else search.models
        hourly = detector.false_alarms_per_hour
        text = f"threshold: score {detector.threshold:.1f}; expected false alarms: " + (
            f"{detector.pfa:.3g} per sample (give --rate for a figure per hour)"
            if hourly is None
            else f"{hourly:.3g} per hour"
        )
        if text not in self._thresholds:
            self._thresholds.add(text)
            log.info("%s", text)

    def _explain_silence(self, stage: Detecting, spec: str | None) -> str:
        search, detector = stage.search, stage.detector
        text = f"the best score was {detector.best_score:.1f} against {detector.threshold:.1f}"
        if spec is None:
            return text
        from streamdet.evaluation.diagnosis import likely_cause

        settings = self.settings | dict.fromkeys(("loop", "realtime"))
        with closing(open_source(spec, **settings)) as source:
            passed = detector.best_score >= detector.threshold
            return f"{text}; {likely_cause(source, search.models, passed=passed, **search.options)}"


def _report_nonfinite(spec: str, count: int) -> None:
    if count:
        log.warning("%s: %s, taken as zero", spec, counted(count, "non-finite sample"))
