"""Every tuned number of the repair. Lengths are in samples, and ratios are of powers.

Unless its comment says otherwise, a pair holds the values for a real and for a complex stream.
"""

# A block is repaired by itself. Its first and last MARGIN samples are only context.
BLOCK = 4096
MARGIN = 128

# The sustained level is a mean over a SPAN that leaves out samples over TRIM times that mean.
# So whatever fills more than 1/TRIM of a span is signal, as the pulses of ADS-B do.
SPAN = 64
TRIM = (5.0, 4.0)
# A sample this far over the level is surely an impulse. Gaussian noise gets there once in 10⁷.
SURE = (30.0, 16.0)
# A converter cuts impulses off at its *rail*, which may be less far over the level. Samples pile up
# there: within AT_RAIL of the largest magnitude lie more than PILED[0] times as many as from there
# down to NEAR_RAIL, plus PILED[1]. Such a sample is loud if it is CLIPPED times the level; Gaussian
# noise that is cut so far out does not pile up.
AT_RAIL, NEAR_RAIL = 0.98, 0.85
PILED = (1.5, 4)
CLIPPED = (8.0, 4.0)
# A peak of fewer of the converter's steps is no rail: its levels lie too far apart to show a pile.
RAIL_STEPS = 16
# Complex samples count as real for that if |Σx²| exceeds this share of Σ|x|².
ON_A_LINE = 0.6
# A spike must be this far over the prediction errors next to it, or it is part of a slope.
SHARP = 4.0
# A block is repaired only if it has one clear impulse. That has OVER_NEARBY times the highest level
# within NEARBY samples. The 32 samples around it hold under CLEAR_WIDTH times its power beyond the
# level, and fewer than BUSY_SAMPLES of them are raised.
OVER_NEARBY, NEARBY = 14.0, 384
CLEAR_WIDTH = (2.8, 3.2)
BUSY_SAMPLES = 9
# This many impulses that are not so far over the nearby level count as one that is.
DOUBTFUL = 10
# Nothing is modelled further below the local power than this. It keeps the fit well conditioned
# in float32, and the fine detail of a clean, strong signal from looking like impulses.
MODEL_FLOOR = 0.002

# A pulse is signal if FLAT_SAMPLES in a row are over FLAT times its peak, or if it rises and falls
# slowly, with SLOPE_SAMPLES on each side over SLOPE times its peak.
FLAT, FLAT_SAMPLES = 1 / 3, 6
SLOPE, SLOPE_SAMPLES = 1 / 20, 3
# So is a train of evenly spaced pulses whose peaks agree within TRAIN_SPREAD, if random impulses
# would form it with less than TRAIN_CHANCE. Mains interference is spaced more widely than this.
TRAIN_SPACING = 64
TRAIN_SPREAD = 1.8
TRAIN_CHANCE = 1e-4
# So are pulses of like height within TRAIN_SPACING of each other, if over the block their phases
# follow one carrier by this many standard deviations more than chance.
COHERENT = 5.0
# A peak under this share of another may be its sidelobe.
SIDELOBE = 0.1
# Near such a pulse, only what exceeds its peak by this much is repaired.
OVER_PULSE = 2.0

# Impulses ring if this share of the loud samples, beyond chance, directly follow another.
RINGING = 0.2
# Their shape is learnt from at least LEAST_EXAMPLES, from RING_LEAD samples before each peak. Up to
# SHAPES principal components are kept: those that exceed what the signal alone would give by
# SHAPE_OVER_NOISE, which allows for a signal in a quarter of the band.
LEAST_EXAMPLES = 2
RING_LEAD = 10
SHAPES = 3
SHAPE_OVER_NOISE = 4.0
# An impulse is subtracted if they explain this share of its peak, and then improved SWEEPS times.
EXPLAINED = 0.75
SWEEPS = 3
# Real impulses differ from the shapes, so no band is trusted to be further below the level than
# this. Without it, a quarter of the packets survive recorded mains interference, not 0.85.
SHAPE_FLOOR = 0.04
# Weaker ones are found where the filter matched to the shape gives MATCHED times its usual power,
# if subtracting the shape removes MATCH_EXPLAINED of the excess in the residuals there.
MATCHED = (22.0, 12.0)
MATCH_EXPLAINED = 0.4
# An impulse that fits no shape is cut out until it falls to TAIL times the level, for at most
# TAIL_SAMPLES.
TAIL, TAIL_SAMPLES = 4.0, 16
# A *crash* is a long burst of noise, and cutting out its peaks only spreads it into other bands. A
# repaired sample lies in one if the 48 samples around it are still CRASH times as rough as those
# about CRASH_REACH away on both sides, and it had under OVER_CRASH times that power itself. A block
# with IN_CRASHES more of its repairs than of its time there is not changed.
CRASH, CRASH_REACH, OVER_CRASH = 2.0, 96, 30.0
IN_CRASHES = 0.2

# Each CELL has an autoregressive model, fitted to it and TAPER samples either side. Cells pool
# their measurements if their autocorrelations differ by less than ALIKE, as a mean square.
CELL = 256
TAPER = 64
ALIKE = 0.08
# The model's order, which is odd and under 16. The first round only fills holes roughly. The high
# order and pooling save a few packets in 100, and are worth their time where impulses are DENSE.
FIRST_ORDER, LOW_ORDER, HIGH_ORDER = 3, 7, 15
DENSE = 0.02
# A cell's fit and solution are repeated until the samples move by less than SETTLED, which is a
# sum of squares in units of the residual's variance: below the high order, and at it.
ROUNDS = 8
SETTLED = (10.0, 2.0)
# A sample is left as it is unless the impulse is expected to be this share of its residual.
LEAST_SHARE = 0.07
# It is also left if its predictions from before and from after differ by EDGE times its squared
# residual and EDGE_SPREADS times that residual's variance. It then lies on an edge of the signal,
# unless its power is EDGE_POWER times the level.
EDGE, EDGE_SPREADS, EDGE_POWER = 1.5, 20.0, 2.0
# Residuals are judged against their own level where that is this far over the model's.
LOCAL_EXCESS = 2.0
# The impulses' variance over the geometric mean of their powers, which a few giants do not sway.
STRENGTH_SCALE = 0.6
# Denser impulses than this cannot be told from signal.
MOST_DENSITY = 0.3
# Nor are there taken to be more than this many for each that is sure.
MOST_PER_SURE = 40
# A sample that may or may not hold an impulse keeps at least 1 − MOST_DOUBT of its weight.
MOST_DOUBT = 0.9
