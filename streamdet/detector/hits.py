"""The columns of a hit: a candidate that has passed the decision rule, as a row of float64."""

SAMPLE, FRACTION = 0, 1
SEARCH = 2  # the index of the search that found it
EVIDENCE, MATCH = 3, 4
SNR = 5  # per sample, as a ratio
OMEGA = 6  # radians per sample
POWER = 7  # the window's, in the stream's units
RESIDUAL, BEFORE, AFTER = 8, 9, 10  # as in ``rule.Measurements``, in the stream's units
IN_PAYLOAD = 11  # the evidence that is left if a faint payload may be there
CLOCK = 12  # by how much its clock error exceeds that of its search
GAINS = 13  # from here on, the real and imaginary part of each channel's
