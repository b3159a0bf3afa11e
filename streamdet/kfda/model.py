"""A designed detector, and the .npz file that holds it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path
from typing import Any

import numpy as np

from streamdet.kfda.archive import read_archive
from streamdet.kfda.curve import Curve
from streamdet.kfda.paper import MAX_CENTRES, PaperKernel
from streamdet.output import atomic_write
from streamdet.stream import Array, InputError

VERSION = 1
MIN_LENGTH = 8
MAX_LENGTH = 10_000_000
MAX_NAME_LENGTH = 256

_STREAMS = {"real": False, "complex": True}


def checked_template(template: Any) -> Array:
    """A read-only float64 or complex128 copy; real if no sample has an imaginary part."""
    samples = np.atleast_1d(np.squeeze(template))
    if samples.dtype.kind not in "biufc" or samples.ndim != 1:
        raise InputError("the template must be one row or column of real or complex numbers")
    if not MIN_LENGTH <= len(samples) <= MAX_LENGTH:
        raise InputError(
            f"the template has {len(samples):,} samples: give {MIN_LENGTH} to {MAX_LENGTH:,}"
        )
    if not np.isfinite(samples).all():
        raise InputError("the template holds NaN or infinity: check its format, or remove them")
    if not samples.any():
        raise InputError("the template is all zeros: give the waveform to look for")
    samples = samples.astype(complex) if samples.imag.any() else samples.real.astype(float)
    samples.flags.writeable = False
    return samples


@dataclass(frozen=True, eq=False, kw_only=True)
class Model:
    """Everything the detector needs for one template. ``streamdet.design`` makes one."""

    template: Array  # as it was given
    alpha: Array  # the correlator's weights, with the template's norm
    real_curve: Curve
    complex_curve: Curve
    name: str = "template"
    rate_hz: float | None = None
    paper: PaperKernel | None = None  # takes the curves' place in the paper's preset

    def __post_init__(self) -> None:
        if not (0 < len(self.name) <= MAX_NAME_LENGTH and self.name.isprintable()):
            raise InputError(f"the name must be 1 to {MAX_NAME_LENGTH} printable characters")
        if self.rate_hz is not None and not 0 < self.rate_hz < np.inf:
            raise InputError(f"the sample rate must be positive and finite, not {self.rate_hz}")

    def radial(self, is_complex: bool) -> Curve:
        """|g| for this kind of stream, as a function of |r| in units of the noise scale."""
        return self.complex_curve if is_complex else self.real_curve

    def save(self, path: str | Path, *, overwrite: bool = True) -> None:
        """Write the model. The file appears whole or not at all."""
        fields: dict[str, Any] = {"streamdet_model": VERSION, "name": self.name}
        fields |= {"template": self.template, "alpha": self.alpha}
        if self.rate_hz is not None:
            fields["rate_hz"] = float(self.rate_hz)
        for stream, is_complex in _STREAMS.items():
            fields |= _kernel_fields(stream, self.radial(is_complex), "tail")
        if self.paper:
            fields |= _kernel_fields("paper", self.paper, "null_mean")
        with atomic_write(Path(path), overwrite=overwrite) as file:
            np.savez(file, **fields)

    @staticmethod
    def load(path: str | Path) -> "Model":
        """Read a model written by this or any earlier release. Nothing is unpickled."""
        remedy = "make it again with `streamdet design`"
        return read_archive(path, "model", VERSION, remedy, _model)


def by_name(models: Iterable[Model]) -> dict[str, Model]:
    """The models under the names that detections give them: a taken one gains -2, -3 and so on."""
    named: dict[str, Model] = {}
    for model in models:
        names = chain([model.name], (f"{model.name}-{number}" for number in count(2)))
        named[next(name for name in names if name not in named)] = model
    return named


def _kernel_fields(prefix: str, kernel: Curve | PaperKernel, extra: str) -> dict[str, Any]:
    names = ("centres", "kernel_variance", "beta", extra)
    return {f"{prefix}_{name}": getattr(kernel, name) for name in names}


def _kernel(fields: Mapping[str, Array], prefix: str, extra: str) -> tuple[Any, ...]:
    centres, variance, beta, last = (
        fields[f"{prefix}_{name}"].astype(float, casting="safe")
        for name in ("centres", "kernel_variance", "beta", extra)
    )
    finite = all(np.isfinite(value).all() for value in (centres, variance, beta, last))
    shaped = centres.shape == beta.shape == (beta.size,) and beta.size <= MAX_CENTRES
    if not (finite and shaped and variance > 0 and beta.any()):
        raise InputError(f"its {prefix} kernel is malformed")
    if prefix in _STREAMS and min(centres.min(), beta.min(), last) < 0:
        raise InputError(f"its {prefix} curve is negative")
    return centres, variance.item(), beta, last.item()


def _model(fields: Mapping[str, Array]) -> Model:
    template, alpha = checked_template(fields["template"]), checked_template(fields["alpha"])
    if alpha.shape != template.shape or alpha.dtype != template.dtype:
        raise InputError("its alpha does not fit its template")
    has_paper = "paper_beta" in fields
    return Model(
        template=template,
        alpha=alpha,
        real_curve=Curve(False, *_kernel(fields, "real", "tail")),
        complex_curve=Curve(True, *_kernel(fields, "complex", "tail")),
        name=str(fields["name"].item()),
        rate_hz=float(fields["rate_hz"].item()) if "rate_hz" in fields else None,
        paper=PaperKernel(*_kernel(fields, "paper", "null_mean")) if has_paper else None,
    )
