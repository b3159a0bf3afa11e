"""Fill the kernel cache, so that processes which start together do not each compile a copy."""

import streamdet
from streamdet.repair.planes import compile_repair
from streamdet.sources.simulator import qpsk_template
from streamdet.templates.build import Recipe, build

if __name__ == "__main__":
    template = qpsk_template()
    streamdet.Detector(streamdet.design(template)).prepare(True, 2)
    # A long FSK template is narrowed and sought without phase. The options add two more screens.
    fsk = streamdet.design(build(Recipe(hex="AAAA2DD4", modulation="msk", sps=100)))
    for options in ({"clock_error": 0.03}, {"coherence": 400}):
        streamdet.Detector(fsk, rate_hz=1e6, max_offset_hz=5e3, **options).prepare(True, 1)
    streamdet.Cleaner().prepare(True, 1)
    compile_repair()
    streamdet.Blue(rank=1).prepare(True, 5)
