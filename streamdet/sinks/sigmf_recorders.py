"""Samples as a SigMF recording: a pair of files, or an archive."""

import tarfile
import time
from contextlib import closing
from pathlib import Path

import msgspec

from streamdet.output import GrowingFile, check_destination
from streamdet.sinks.recorders import Recorder
from streamdet.sources.containers.sigmf import DATA, META, sibling


class SigmfRecorder(Recorder):
    """A pair, given either of its names."""

    always_described = True

    @staticmethod
    def files(path: Path) -> list[Path]:
        return [sibling(path, DATA), sibling(path, META)]


class ArchiveRecorder(Recorder):
    """A tar file that is written in place, so that ending it copies no samples.

    Until then it is NAME.partial, which NAME.partial.sigmf-meta makes readable after a kill.
    """

    always_described = True

    @staticmethod
    def files(path: Path) -> list[Path]:
        return [path.with_suffix(".partial"), path.with_suffix(f".partial{META}"), path]

    def __init__(self, path: Path, overwrite: bool) -> None:
        super().__init__(path, overwrite)
        self._archive = path

    def create(self) -> GrowingFile:
        return GrowingFile(self.path, overwrite=self.overwrite, head=self._member_header(DATA, 0))

    def close(self, complete: bool = True) -> None:
        if self._started and complete:
            self.opened()
        if self.file:
            with closing(self.file), closing(self.metadata()):
                self._end_archive(self.file)
            check_destination(self._archive, overwrite=self.overwrite)
            self.path.replace(self._archive)
            self.meta_path.unlink()

    def _end_archive(self, file: GrowingFile) -> None:
        document = msgspec.json.decode(self.meta_path.read_bytes())
        del document["global"]["core:dataset"]
        for capture in document["captures"][:1]:
            del capture["core:header_bytes"]
        text = msgspec.json.format(msgspec.json.encode(document)) + b"\n"
        file.patch(0, self._member_header(DATA, file.size - self.header_bytes))
        end = _padding(file.size) + self._member_header(META, len(text)) + text
        file.append(end + _padding(len(text)) + bytes(2 * tarfile.BLOCKSIZE))

    def _member_header(self, suffix: str, size: int) -> bytes:
        stem = self._archive.stem
        member = tarfile.TarInfo(f"{stem}/{stem}{suffix}")
        member.size, member.mtime = size, int(time.time())
        # Sizes from 8 GB need this field. Always writing it keeps the header's length the same.
        member.pax_headers = {"size": f"{size:020d}"}
        return member.tobuf(tarfile.PAX_FORMAT)


def _padding(size: int) -> bytes:
    return bytes(-size % tarfile.BLOCKSIZE)
