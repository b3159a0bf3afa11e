"""The repair of impulses as a GNU Radio block."""

from streamdet.gnuradio.relay import RelayBlock, item_type
from streamdet.gnuradio.transforming import Transforming
from streamdet.repair.cleaner import Cleaner


class CleanerBlock(RelayBlock):
    """Passes a stream through with its impulses repaired. Samples and tags keep their places."""

    def __init__(self, *, is_complex: bool = True, channels: int = 1) -> None:
        cleaner, item = Cleaner(), item_type(is_complex, channels)
        cleaner.prepare(is_complex, channels)
        super().__init__(_Cleaning("streamdet_cleaner", cleaner, item, [item]))

    @property
    def repaired(self) -> int:
        """How many samples have been changed."""
        return int(self._relay.stage.repaired)


class _Cleaning(Transforming):
    def stage_rate_hz(self) -> None:
        return None
