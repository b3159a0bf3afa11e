"""What a user may tell the BLUE block."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal, get_args

from streamdet.stream import InputError
from streamdet.subspace.projection import MAX_DIMENSION, Projection, checked_basis
from streamdet.subspace.pursuit import Pursuit

MOST_TRAINING_VALUES = 1 << 24  # vectors × dimension: they are all held in memory


@dataclass(frozen=True, kw_only=True, eq=False)
class Options:
    """The keyword arguments of ``Blue``. Give a rank, a template, a basis or a projection."""

    rank: int | Literal["auto"] | None = None  # alone, it asks for a blind fit
    template: Any = None  # samples or a Model, or a list of them
    basis: Any = None  # (channels, rank)
    projection: Projection | None = None
    noise_covariance: Any = None  # with a basis; the default is the data's own covariance
    pursuit: Pursuit = "mipp"
    frame: int | None = None  # cut one channel into vectors of this many samples
    coordinates: bool = False  # emit the coordinates in the subspace, not the denoised vectors
    train: int = 65_536  # vectors per fit
    refit: int | None = None  # vectors between fits; the default is 16 times train
    rate_hz: float | None = None
    max_offset_hz: float = 0.0  # of the template's bursts

    def __post_init__(self) -> None:
        self._check_route()
        if self.rank != "auto":
            _check_count("rank", self.rank, 1, MAX_DIMENSION)
        _check_count("frame", self.frame, 2, MAX_DIMENSION)
        _check_count("train", self.train, 1, MOST_TRAINING_VALUES)
        _check_count("refit", self.refit, self.train, 1 << 48)
        if self.pursuit not in get_args(Pursuit):
            raise InputError(f"the pursuit is {self.pursuit!r}: give mipp, kurtosis or logcosh")
        if self.coordinates and self.rank == "auto":
            raise InputError("--rank auto may change the number of coordinates: give --rank M")
        if self.basis is not None:
            object.__setattr__(self, "basis", checked_basis(self.basis))

    @property
    def fixed_rank(self) -> int | None:
        """The subspace's dimension, unless the data decide it."""
        basis = self.projection.basis if self.projection else self.basis
        if basis is not None:
            return int(basis.shape[1])
        if self.rank is None:
            return 1 if self.coordinates else None
        return None if self.rank == "auto" else self.rank

    def _check_route(self) -> None:
        steered = self.template is not None
        routes = [steered or self.rank is not None, self.basis is not None, bool(self.projection)]
        if sum(routes) != 1:
            raise InputError(
                "give one way to the subspace: --rank M, --template FILE, --basis FILE "
                "or --projection FILE"
            )
        if self.noise_covariance is not None and self.basis is None:
            raise InputError("a noise covariance needs the signal's subspace: give --basis too")
        if self.max_offset_hz and not steered:
            raise InputError("--max-offset applies to a template's bursts: give --template too")
        if self.pursuit != "mipp" and (steered or self.rank is None):
            raise InputError("--pursuit applies to a blind fit: give it with --rank alone")
        if self.refit and (steered or self.projection or self.noise_covariance is not None):
            raise InputError("--refit applies to --rank or --basis alone: leave it out")
        if self.frame and steered:
            raise InputError(
                "a template steers antennas, not frames: on one channel use `streamdet detect`, "
                "which whitens the noise itself"
            )


def _check_count(name: str, value: Any, low: int, high: int) -> None:
    if value is not None and not (isinstance(value, Integral) and low <= int(value) <= high):
        raise InputError(f"{name} is {value!r}: give a whole number from {low:,} to {high:,}")
