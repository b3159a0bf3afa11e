"""Read the start of any source as a noise capture."""

import logging
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from streamdet.kfda.learn import MAX_SAMPLES
from streamdet.kfda.noise import NOISES
from streamdet.sources.blocks import first_channel
from streamdet.sources.open import is_file, open_source
from streamdet.stream import Array, Chunk, InputError

log = logging.getLogger("streamdet")


def read_noise(spec: str, **settings: Any) -> tuple[Array, list[Path]]:
    """The first channel, until ``MAX_SAMPLES`` are in, and the files that it came from."""
    if is_file(spec) and spec.replace("-", "").isalpha() and not Path(spec).exists():
        raise InputError(f"no noise is called {spec}: give a capture or one of {', '.join(NOISES)}")
    pieces: list[Array] = []
    count = 0
    with closing(open_source(spec, **settings)) as source:
        if source.info.channels > 1:
            log.info("learning from the first of the %d channels of %s", source.info.channels, spec)
        for chunk in (item for item in source if isinstance(item, Chunk)):
            pieces.append(first_channel(chunk.samples).copy())
            if (count := count + len(chunk.samples)) >= MAX_SAMPLES:
                break
    return np.concatenate(pieces or [np.empty(0)]), list(source.paths)
