"""From samples to detections, for templates in pieces. It works at the stream's own rate."""

from collections.abc import Sequence

from streamdet.detector.options import Options
from streamdet.detector.pipeline import Pipeline
from streamdet.detector.plan.cost import refuse_excess
from streamdet.detector.plan.plan import Plan
from streamdet.detector.plan.waveform import stream_length
from streamdet.detector.summed.crosstalk import PieceCrosstalk
from streamdet.detector.summed.plan import SummedPlan, summed
from streamdet.detector.summed.scanner import SummingScanner
from streamdet.kfda.model import Model
from streamdet.stream import Array, InputError


def needs_pieces(models: Sequence[Model], options: Options) -> bool:
    """Whether any template is longer than the carrier's phase holds."""
    span = options.coherent_samples
    return span is not None and any(stream_length(each, options.rate_hz) > span for each in models)


class SummedPipeline(Pipeline):
    """It has its own screen and decision, and tells frequencies apart only as a piece can."""

    plan: SummedPlan
    scanner_type = SummingScanner

    def __init__(
        self, models: Sequence[Model], options: Options, is_complex: bool, channels: int
    ) -> None:
        if any(model.paper for model in models):
            raise InputError("the paper's preset has no pieces: leave out --coherence")
        super().__init__(models, options, is_complex, channels)

    def _make_rules(self) -> Array:
        rules = super()._make_rules()
        lengths = [self.plan.pieces[number].length for number in rules["waveform"]]
        rules["resolution"] *= rules["length"] / lengths
        return rules

    def _make_crosstalk(self) -> PieceCrosstalk:
        return PieceCrosstalk(self.plan, self.rules)

    def _finished(self, plan: Plan) -> SummedPlan:
        plan = summed(plan, self.options)
        refuse_excess(plan, self.options, 1, plan.outputs_per_sample, 8 * sum(plan.bins))
        return plan
