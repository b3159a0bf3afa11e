"""What a front makes of a template, and whether that is enough to seek."""

from dataclasses import replace

import numpy as np

from streamdet.detector import tuning
from streamdet.detector.options import Options
from streamdet.detector.phase_free.keying import Front
from streamdet.detector.phase_free.reference import PRODUCT, TURN, outputs, products
from streamdet.detector.plan.waveform import make_waveform
from streamdet.kfda.model import MIN_LENGTH, Model
from streamdet.stream import Array


class Pattern:
    """What a front makes of a template."""

    def __init__(self, model: Model, template: Array, front: Front) -> None:
        self.scale = float(np.abs(template).max())
        template = template / self.scale
        whole = (len(template) - front.lag * front.decimation) // front.step
        rows = products(front, template)[:, : max(whole, 1)]
        values = outputs(front, rows)
        centred = values - values.mean()
        self.length, self.power = len(template), float(np.mean(np.abs(template) ** 2))
        self.mean, self.variance = complex(values.mean()), float(centred.var())
        # What the estimates find in the template itself.
        self.turn = complex(rows[TURN].sum() if front.lag else rows[TURN] @ centred)
        self.product = abs(np.vdot(centred, rows[PRODUCT])) / len(values)
        self.values, self._model = centred if front.lag else values, model

    def model(self, name: str) -> Model:
        """With the template's own g: the front has left few impulses for it."""
        return replace(
            self._model, template=self.values, alpha=self.values, name=name, rate_hz=None
        )

    def is_telling(self) -> bool:
        """Whether it has enough symbols to be told from a payload without the carrier's help."""
        if (
            len(self.values) < max(MIN_LENGTH, tuning.ENOUGH_DOF)
            or self.variance < 0.05 * self.power
        ):
            return False
        options = Options(envelope=not np.iscomplexobj(self.values))
        return (
            make_waveform(self.model(self._model.name), options, np.ones(1)).dof
            >= tuning.PHASE_FREE_DOF
        )
