"""FLAC and Ogg, which libsndfile decodes as they are read."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from streamdet.sources.formats import Datatype
from streamdet.sources.layout import Layout, Segment
from streamdet.stream import InputError

MAGICS = (b"fLaC", b"OggS")
SUFFIXES = (".flac", ".ogg", ".oga", ".opus")

_SHORT, _LONG = Datatype(False, "i", 16), Datatype(False, "i", 32)
_DATATYPES = {"PCM_S8": _SHORT, "PCM_16": _SHORT, "PCM_24": _LONG}
_UNKNOWN_FRAMES = 2**63 - 1


def read_layout(path: Path) -> Layout:
    with _opened(path) as sound:
        if sound.frames == _UNKNOWN_FRAMES:
            raise InputError(f"{path} is unfinished, and states no length: convert it to WAV")
        datatype = _DATATYPES.get(sound.subtype, Datatype(False, "f", 32))
        # An Ogg file states no length. A stray byte has the reader report one that is cut short.
        is_cut = "lacks an end-of-stream" in sound.extra_info
        samples = [Segment(0, sound.frames * sound.channels * datatype.sample_bytes + is_cut)]
        return Layout(
            path=path,
            container=sound.format,
            datatype=datatype,
            channels=sound.channels,
            columns=True,
            rate_hz=float(sound.samplerate),
            segments=samples.copy,
            unpack=partial(_decoded, path, datatype),
        )


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import soundfile

    try:
        # As bytes, a name need not be valid UTF-8. Windows takes only text.
        with soundfile.SoundFile(path if os.name == "nt" else os.fsencode(path)) as sound:
            yield sound
    except soundfile.LibsndfileError as error:
        raise InputError(
            f"{path} is cut short, damaged or not FLAC, Vorbis or Opus: convert it to WAV"
        ) from error


class _Decoded:
    """The decoded samples as a file of bytes."""

    def __init__(self, sound: Any, datatype: Datatype) -> None:
        self._sound, self._dtype = sound, datatype.dtype.name
        self._frame_bytes = sound.channels * datatype.sample_bytes

    def seek(self, offset: int, /) -> None:
        if offset != self._sound.tell() * self._frame_bytes:
            self._sound.seek(offset // self._frame_bytes)

    def readinto(self, buffer: Any, /) -> int:
        return self._sound.buffer_read_into(buffer, self._dtype) * self._frame_bytes


@contextmanager
def _decoded(path: Path, datatype: Datatype) -> Iterator[_Decoded]:
    with _opened(path) as sound:
        yield _Decoded(sound, datatype)
