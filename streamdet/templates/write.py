"""Save a template in any format that ``read_template`` reads."""

from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from streamdet.output import atomic_write
from streamdet.sinks.base import Feed
from streamdet.sinks.files import open_file_sink
from streamdet.sources.containers.names import read_name
from streamdet.sources.containers.sigmf import DATA, META
from streamdet.sources.waveforms.text import TEXT_SUFFIXES
from streamdet.stream import Array, Chunk, InputError, StreamInfo
from streamdet.templates.stated import as_comments


def write_template(
    path: Path,
    samples: Array,
    rate_hz: float | None,
    *,
    overwrite: bool = False,
    stated: dict[str, Any] | None = None,
) -> None:
    """Text, SigMF and WAV keep the rate; .npy and raw files have no place for it.

    Only text keeps ``stated``, the detector's options that the template needs.
    """
    is_complex, name = np.iscomplexobj(samples), path.name.lower()
    if name.endswith(TEXT_SUFFIXES):
        header = f"# rate_hz = {rate_hz!r}\n" if rate_hz else ""
        header += as_comments(stated or {})
        header += "I,Q" if is_complex else "value"
        table = np.column_stack([samples.real, samples.imag]) if is_complex else samples
        with atomic_write(path, overwrite=overwrite) as file:
            np.savetxt(file, table, "%.9g", ",", header=header, comments="")
        return
    if not (name.endswith((".npy", ".wav", ".sigmf", META, DATA)) or read_name(path).datatype):
        raise InputError(f"{path} would not say what it holds: end it in .csv, .npy or .sigmf")
    with closing(open_file_sink(str(path), "samples", overwrite=overwrite)) as sink:
        sink.begin(Feed(info=StreamInfo(is_complex=is_complex, rate_hz=rate_hz)))
        sink.write_samples(Chunk(0, samples))
