"""Fill the kernel cache, so that processes which start together do not each compile a copy."""

import streamdet
from streamdet.repair.planes import compile_repair
from streamdet.sources.simulator import qpsk_template

if __name__ == "__main__":
    template = qpsk_template()
    streamdet.Detector(streamdet.design(template)).prepare(True, 1)
    streamdet.Cleaner().prepare(True, 1)
    compile_repair()
    streamdet.Blue(rank=1).prepare(True, 5)
