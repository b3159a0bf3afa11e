"""What went wrong among many files: with one of them, or with the options that they share."""

import logging
from pathlib import Path

from streamdet.stream import InputError

log = logging.getLogger("streamdet")


class Skipped:
    """The files that a command has had to leave."""

    def __init__(self) -> None:
        self.count = 0
        self._held: list[tuple[str, InputError]] = []

    def add(self, spec: str, error: InputError) -> None:
        """An error about the file itself is reported now. Any other may turn out to be common."""
        self.count += 1
        path = Path(spec)
        if str(error).startswith((f"{path} ", f"{path}:", f"{path.parent / path.stem}.sigmf")):
            log.error("%s", error)
        else:
            self._held.append((spec, error))

    def explain(self, total: int) -> None:
        """Raise the one error that all of ``total`` files had, or else report each file's own."""
        causes = {str(error).replace(f" {spec}", "") for spec, error in self._held}
        if len(self._held) == total and len(causes) == 1:
            raise self._held[0][1]
        for spec, error in self._held:
            log.error("%s", error if spec in str(error) else f"{spec}: {error}")
