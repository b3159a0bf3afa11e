"""A line of text for what the header of a WAV or NumPy file has no field for.

Without it, two real channels look like I and Q, and two IQ channels like four real ones.
"""

import re
from dataclasses import replace

from streamdet.sources.layout import Layout
from streamdet.stream import StreamInfo

_NOTE = re.compile(rb"streamdet: (real|IQ)(?: at (\d+(?:\.\d+)?) Hz)?")


def write_note(info: StreamInfo, *, with_rate: bool) -> str:
    kind = "IQ" if info.is_complex else "real"
    return f"streamdet: {kind} at {info.rate_hz!r} Hz" if with_rate else f"streamdet: {kind}"


def apply_note(layout: Layout, header: bytes) -> Layout:
    """The layout of real columns, as a note in this header explains it, if there is one."""
    note = _NOTE.search(header)
    if not note or not layout.columns:
        return layout
    # An editor may have changed the rate or the channels, and kept the note.
    if note[2] and abs(float(note[2]) - (layout.rate_hz or 0)) <= 0.5:
        layout = replace(layout, rate_hz=float(note[2]))
    if note[1] == b"IQ" and layout.channels % 2 == 0:
        datatype = replace(layout.datatype, is_complex=True)
        layout = replace(layout, datatype=datatype, channels=layout.channels // 2)
    return replace(layout, guess_iq=False)
