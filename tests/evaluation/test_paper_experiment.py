"""Pd at Pfa 0.1, 0.01 and 0.001, against figures from numerical convolution (QMI: Monte Carlo)."""

import numpy as np
import pytest

from streamdet.evaluation import paper
from streamdet.evaluation.roc import NULL_SAMPLES, Trials
from streamdet.evaluation.statistics import Correlator, along_phase, blanker, clipper
from streamdet.kfda.paper import solve

PFAS = (0.1, 0.01, 0.001)
NAMES = ("matched filter", "K-FDA", "oracle", "QMI (5)", "QMI (0.1)")
# fmt: off
REFERENCE = {
    ("gaussian", 10): [(.970, .798, .529), (.969, .793, .518), (.970, .798, .529),
                       (.87, .56, .29), (.68, .29, .10)],
    ("mixture", 10): [(.969, .737, .166), (.997, .959, .801), (1, 1, 1),
                      (.95, .63, .17), (1, 1, .98)],
    ("gaussian", 5): [(.690, .292, .095), (.668, .264, .077), (.690, .292, .095),
                      (.45, .15, .04), (.25, .05, .01)],
    ("mixture", 5): [(.776, .147, .022), (.973, .805, .473), (.998, .968, .858),
                     (.71, .18, .02), (.94, .74, .47)],
}
# fmt: on


@pytest.mark.parametrize(("noise", "snr_db"), REFERENCE)
def test_the_detection_table_is_reproduced(noise, snr_db):
    roc = paper.roc(noise, snr_db)
    for name, expected in zip(NAMES, REFERENCE[noise, snr_db], strict=True):
        pd = dict(zip(roc.pfa, roc.pd[name], strict=True))
        assert [pd[0.1], pd[0.01]] == pytest.approx(expected[:2], abs=0.02), name
        # QMI's reference threshold rests on 100 exceedances, so its Pfa is 0.001 ± 30% (3σ).
        low, high = (0.00075, 0.00133) if name.startswith("QMI") else (0.001, 0.001)
        assert pd[low] - 0.02 <= expected[2] <= pd[high] + 0.02, name


def test_designs_tuned_to_the_mixture_reach_their_reference_figures():
    noise = paper.noise_at("mixture", 5)
    background = noise.variances[0]
    narrow = solve(paper.PULSE, noise, 2 * background, alternate=True)
    cases = {
        "clipper": (along_phase(clipper(2), background**0.5), (0.974, 0.862, 0.667)),
        "blanker": (along_phase(blanker(4), background**0.5), (0.982, 0.901, 0.729)),
    }
    statistics = {name: Correlator(paper.PULSE, g, True) for name, (g, _) in cases.items()}
    statistics["wide"] = paper.correlator(solve(paper.PULSE, noise, 5).kernel)
    statistics["narrow"] = paper.correlator(narrow.kernel, narrow.alpha)
    expected = {name: pds for name, (_, pds) in cases.items()}
    expected |= {"wide": (0.980, 0.846, 0.554), "narrow": (0.997, 0.962, 0.839)}
    stream = noise.sample(np.random.default_rng(0), NULL_SAMPLES, is_complex=False)
    trials = Trials(statistics, stream, 41, paper.TRIALS)
    for name, pds in expected.items():
        assert trials.pd(name, paper.PULSE, PFAS) == pytest.approx(pds, abs=0.02), name
