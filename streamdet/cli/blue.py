"""``streamdet blue``."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from streamdet.cli.options import COUNT, NUMBER, Flags, ModelFlags, SampleOutputFlags, SourceFlags
from streamdet.cli.streaming import stream
from streamdet.flow.stages import Stage
from streamdet.output import check_destination
from streamdet.sources.files import files_behind
from streamdet.stream import InputError, StreamInfo

if TYPE_CHECKING:
    from streamdet.subspace.block import Blue

log = logging.getLogger("streamdet")


@Parameter(name="*", group="Subspace")
@dataclass(frozen=True, kw_only=True)
class SubspaceFlags(Flags):
    """How the signal subspace is found, and what is sent on.

    Parameters
    ----------
    rank
        Dimension of the signal subspace, or auto. Without --template the fit is blind: it keeps
        what is least Gaussian, which may be a tone.
    basis
        The subspace itself: a .npy or text matrix with a row for each channel.
    noise_covariance
        With --basis, a matrix to use in place of the data's own covariance.
    projection
        Apply a projection saved earlier, as it is.
    pursuit
        The blind method: multi-index projection pursuit, or one of its single-index baselines.
    max_offset_hz
        Search the template's bursts at carrier offsets up to this many Hz either side.
    frame
        Cut a one-channel stream into vectors of this many samples.
    coordinates
        Send each vector's coordinates in the subspace, for a detector, not the denoised vector.
    train
        Vectors per fit, and so the delay.
    refit
        Vectors between fits. The default is 16 times --train, and sooner when a signal appears.
    """

    rank: str | None = None
    basis: Path | None = None
    noise_covariance: Path | None = None
    projection: Path | None = None
    pursuit: Literal["mipp", "kurtosis", "logcosh"] = "mipp"
    max_offset_hz: Annotated[float, NUMBER, Parameter(name="--max-offset")] = 0.0
    frame: Annotated[int | None, COUNT] = None
    coordinates: bool = False
    train: Annotated[int, COUNT] = 65_536
    refit: Annotated[int | None, COUNT] = None

    def keywords(self) -> dict[str, Any]:
        """The flags as keyword arguments, with their files read."""
        from streamdet.sources.waveforms.matrix import read_matrix
        from streamdet.subspace.projection import Projection

        return super().keywords() | {
            "rank": int(self.rank) if self.rank and self.rank.isdecimal() else self.rank,
            "basis": self.basis and read_matrix(self.basis),
            "noise_covariance": self.noise_covariance and read_matrix(self.noise_covariance),
            "projection": self.projection and Projection.load(self.projection),
        }


def blue(
    source: str,
    /,
    *,
    subspace: SubspaceFlags = SubspaceFlags(),
    wanted: ModelFlags = ModelFlags(),
    save_projection: Annotated[Path | None, Parameter(group="Output")] = None,
    reading: SourceFlags = SourceFlags(),
    output: SampleOutputFlags = SampleOutputFlags(),
) -> None:
    """Denoise an antenna array or another vector stream, and cancel its interference.

    Parameters
    ----------
    source
        A file, - for standard input, tcp:// or ipc:// (ZeroMQ), udp://, kraken://, soapy: or sim:.
    save_projection
        At the end, write the latest projection to this .npz file.
    """
    from streamdet.flow.denoising import Denoising
    from streamdet.subspace.block import Blue
    from streamdet.subspace.options import Options

    steered = bool(wanted.model or wanted.template)
    keywords = subspace.keywords()
    keywords["template"] = wanted.load() if steered else None
    Options(**keywords)  # refuses bad flags before any output exists
    given = (subspace.basis, subspace.noise_covariance, subspace.projection)
    inputs = [*filter(None, given), *wanted.model, *wanted.template]
    if save_projection:
        _check_saved(save_projection, output, [source, *inputs])
    block: Blue | None = None

    def make_stage(info: StreamInfo) -> Stage:
        nonlocal block
        block = Blue(rate_hz=info.rate_hz, **keywords)
        return Denoising(block, info)

    stream(source, reading, output, make_stage, inputs)
    if block:
        _conclude(block, steered, save_projection, output.overwrite)


def _check_saved(saved: Path, output: SampleOutputFlags, inputs: list[str | Path]) -> None:
    check_destination(saved, overwrite=output.overwrite, inputs=files_behind(inputs))
    if saved.resolve() in (Path(spec).resolve() for spec in output.to):
        raise InputError(f"{saved} is given for the samples and for the projection: name two files")


def _conclude(block: "Blue", steered: bool, saved: Path | None, overwrite: bool) -> None:
    if block.nonfinite:
        log.warning("%s vectors held NaN or infinity, taken as zero", f"{block.nonfinite:,}")
    if steered and not block.projection:
        log.warning(
            "no burst of the template was found, so the array was never steered: "
            "check the template, or give --max-offset"
        )
    if saved:
        if not block.projection:
            raise InputError(f"no signal subspace was found, so {saved} was not written")
        block.projection.save(saved, overwrite=overwrite)
