"""Choose a file sink by its name."""

from collections.abc import Iterable
from pathlib import Path

from streamdet.output import check_destination
from streamdet.sinks import recorders, records, sigmf
from streamdet.sinks.base import Product, Sink
from streamdet.sources.containers.sigmf import pair
from streamdet.sources.files import files_behind
from streamdet.stream import InputError

_RECORD_SINKS = {
    "": records.JsonLinesSink,
    ".jsonl": records.JsonLinesSink,
    ".ndjson": records.JsonLinesSink,
    ".log": records.JsonLinesSink,
    ".json": records.JsonSink,
    ".csv": records.CsvSink,
    ".sigmf-meta": sigmf.AnnotationSink,
}
_RECORDERS = {
    ".npy": recorders.NpyRecorder,
    ".wav": recorders.WavRecorder,
    ".sigmf": sigmf.SigmfRecorder,
    ".sigmf-meta": sigmf.SigmfRecorder,
    ".sigmf-data": sigmf.SigmfRecorder,
}


def open_file_sink(
    spec: str, product: Product, *, overwrite: bool = False, inputs: Iterable[str | Path] = ()
) -> Sink:
    """The sink for a file, for a folder of bursts, or for "-" (standard output)."""
    if spec == "-":
        return records.StdoutSink() if product == "events" else recorders.StdoutRecorder()
    path = Path(spec)
    suffix = path.suffix.lower()
    _spare_inputs(path, product, inputs)
    if product == "samples":
        if spec.endswith("/") or (suffix and suffix in _RECORD_SINKS.keys() - _RECORDERS.keys()):
            raise InputError(f"cannot record samples to {spec}: use .cf32, .npy, .wav or .sigmf")
        return _RECORDERS.get(suffix, recorders.Recorder)(path, overwrite)
    if spec.endswith("/") or path.is_dir():
        return sigmf.BurstSink(path, overwrite)
    if suffix not in _RECORD_SINKS:
        raise InputError(
            f"cannot write detections to {spec}: use .jsonl, .csv or .sigmf-meta, "
            "or FOLDER/ for each burst's samples"
        )
    return _RECORD_SINKS[suffix](path, overwrite)


def _spare_inputs(path: Path, product: Product, inputs: Iterable[str | Path]) -> None:
    """Refuse a destination that would write to any file of these sources."""
    read = files_behind(inputs)
    written = pair(path) if product == "samples" else [path]
    if path.is_dir() and product == "events":
        written = list(path.glob(sigmf.BURSTS))
    for target in written:
        check_destination(target, overwrite=True, inputs=read)
