"""Choose a file sink by its name."""

import os
from pathlib import Path

from streamdet.output import STDOUT, identity
from streamdet.sinks import recorders, records, sigmf, sigmf_recorders
from streamdet.sinks.base import Product, Sink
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
_RECORDERS: dict[str, type[recorders.Recorder]] = {
    ".npy": recorders.NpyRecorder,
    ".wav": recorders.WavRecorder,
    ".sigmf": sigmf_recorders.ArchiveRecorder,
    ".sigmf-meta": sigmf_recorders.SigmfRecorder,
    ".sigmf-data": sigmf_recorders.SigmfRecorder,
}
# Raw samples under one of these names would be taken for something else.
_NOT_RECORDED = {
    *(_RECORD_SINKS.keys() - _RECORDERS.keys() - {""}),
    *(".flac", ".ogg", ".oga", ".opus", ".mp3", ".sdriq", ".sigmf-collection"),
    *(".gz", ".bz2", ".xz", ".zst", ".zip", ".7z"),
}


def open_file_sink(spec: str, product: Product, *, overwrite: bool = False) -> Sink:
    """The sink for a file, for a folder of bursts, or for "-" (standard output)."""
    if spec == "-":
        return records.StdoutSink() if product == "events" else recorders.StdoutRecorder()
    path = Path(spec)
    suffix = path.suffix.lower()
    if product == "samples":
        if spec.endswith(("/", os.sep)) or suffix in _NOT_RECORDED:
            raise InputError(f"cannot record samples to {spec}: use .cf32, .npy, .wav or .sigmf")
        return _recorder(path)(path, overwrite)
    if _is_folder(spec):
        return sigmf.BurstSink(path, overwrite)
    if suffix not in _RECORD_SINKS:
        raise InputError(
            f"cannot write detections to {spec}: use .jsonl, .csv or .sigmf-meta, "
            "or FOLDER/ for each burst's samples"
        )
    return _RECORD_SINKS[suffix](path, overwrite)


def files_written(spec: str, product: Product) -> list[Path]:
    """Every file that the sink of this name may write or remove."""
    path = Path(spec)
    if spec == "-":
        return [STDOUT]
    if product == "samples" and path.name:
        return _recorder(path).files(path)
    return [path, *sigmf.bursts_in(path)] if _is_folder(spec) else [path]


def _is_folder(spec: str) -> bool:
    return spec.endswith(("/", os.sep)) or Path(spec).is_dir()


def _recorder(path: Path) -> type[recorders.Recorder]:
    is_pipe = identity(path) is None or path == STDOUT
    raw = recorders.PipeRecorder if is_pipe else recorders.Recorder
    return _RECORDERS.get(path.suffix.lower(), raw)
