"""NumPy's .npy files."""

import math
from functools import partial
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.lib import format as npy_format

from streamdet.sources.containers.note import apply_note
from streamdet.sources.formats import MAX_CHANNELS, Datatype
from streamdet.sources.layout import Layout, Segment
from streamdet.stream import InputError

MAGIC = b"\x93NUMPY"


def read_header(path: Path) -> tuple[tuple[int, ...], bool, np.dtype[Any], int]:
    """The shape, whether it is in Fortran order, the type, and where the numbers start."""
    with path.open("rb") as file:
        try:
            if npy_format.read_magic(file) == (1, 0):
                shape, fortran, dtype = npy_format.read_array_header_1_0(file)
            else:
                shape, fortran, dtype = npy_format.read_array_header_2_0(file)
        except (ValueError, SyntaxError, TypeError, TokenError) as error:
            raise InputError(f"{path} has a damaged .npy header: save it again") from error
        if dtype.kind not in "biufc" or min(shape, default=0) < 0:
            raise InputError(f"{path} holds {dtype} values: save a plain array of numbers")
        return shape, fortran, dtype, file.tell()


def read_layouts(path: Path) -> list[Layout]:
    """Time runs along the longer axis. Channels stored one after another get a layout each."""
    shape, fortran, dtype, offset = read_header(path)
    axes = [size for size in (shape[::-1] if fortran else shape) if size != 1]
    count = math.prod(axes)
    channels = min(axes) if len(axes) == 2 and count else 1
    if len(axes) > 2 or channels > MAX_CHANNELS or dtype.kind == "b":
        raise InputError(
            f"{path} holds {dtype} of shape {shape}: save (samples,) or (samples, channels), "
            f"with at most {MAX_CHANNELS} channels"
        )
    is_complex = dtype.kind == "c"
    bits = dtype.itemsize * (4 if is_complex else 8)
    datatype = Datatype(is_complex, "f" if is_complex else dtype.kind, bits, dtype.str[0] == ">")
    planes = channels if channels > 1 and axes[0] < axes[1] else 1
    size = count // planes * dtype.itemsize
    with path.open("rb") as file:
        header = file.read(offset)
    layouts = [
        Layout(
            path=path,
            container="NumPy array",
            datatype=datatype,
            channels=channels // planes,
            columns=not is_complex,
            segments=partial(list, [Segment(offset + plane * size, size)]),
        )
        for plane in range(planes)
    ]
    return [apply_note(layout, header) for layout in layouts]
