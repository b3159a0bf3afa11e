"""The repair of impulses as a stage."""

from streamdet.dsp.framing import MOST_CHANNELS
from streamdet.flow.stages import Transform
from streamdet.repair.cleaner import Cleaner
from streamdet.stream import InputError, StreamInfo


class Cleaning(Transform):
    """Runs a `Cleaner`, and reports its counts."""

    def __init__(self, cleaner: Cleaner, info: StreamInfo) -> None:
        if info.channels > MOST_CHANNELS:
            raise InputError(
                f"there are {info.channels} channels, and at most {MOST_CHANNELS} can be cleaned: "
                "check --channels"
            )
        cleaner.prepare(info.is_complex, info.channels)
        super().__init__(cleaner, info)
        self._cleaner = cleaner

    def readings(self) -> dict[str, float | None]:
        return {"repaired": self._cleaner.repaired, "nonfinite": self._cleaner.nonfinite}
