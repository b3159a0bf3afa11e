"""Find a known waveform in a live or recorded radio stream.

`scan` reads a file, a radio or a link; `detect` takes an array; a `Detector` takes a stream in
pieces. Each gives a `Detection` for every burst, and `table` makes those into rows for pandas.
"""

import lazy_loader

# The names are those of __init__.pyi. Each loads on first use, so that a command which needs no
# numba does not wait for it.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
