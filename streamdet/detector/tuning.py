"""Every tuned number of the detector, with its unit and its reason.

Powers are in units of the noise's, and evidence is in nats. A pair holds the figure for real
samples and then the one for IQ. docs/detector.md shows where each enters the rule.
"""

# Conditioning

CLEAR_DC = 0.12
"""A median is subtracted above this power. Below, it is mostly the median's own error."""

BETTER_DC = (0.8, 0.4)
"""One centre is better than another if it lowers the samples' mean distance by the first ratio and
the noise by the second. The median of BPSK does only the second, and that of on-off keying the
first."""

LEVEL_RIPPLE = 2.0
"""A block whose noise power is over this many times the latest blocks' lower quartile holds a
signal, and is left out of the long-run level."""

STEADY_LEVEL = (1.6, 1.35)
"""A block's noise power within this ratio of the long-run one differs by chance: it is about three
standard errors of the quantile."""

OUTLIER = 6.5
"""A sample above this power is an outlier: one Gaussian IQ sample in 700, one real one in 90."""

# Whitening

FLAT = 1.8
"""A spectrum with no band over this many times its mean holds nothing worth whitening."""

INTERFERENCE = 2.5
"""A band holds interference where it exceeds, by this ratio, what noise and payload explain."""

WORTH_WHITENING = 0.2
"""The share of the power that interference must hold for the whitener to start: 1 dB."""

WORTH_REPAIR = (60.0, 32.0)
"""A whitened block goes to the repair if a sample has this power. The filter would smear such an
impulse beyond g's reach. It is twice what the repair is sure of, so that noise never gets there."""

REPAIR_ROUNDS = 3
"""Of the repair. Two lose 1 dB under a tone in class A noise. Later ones find the weak impulses,
which g deals with nearly as well: they gain 0.6 dB at most, and take three times as long."""

REPAIRABLE = (32.0, 0.25)
"""The repair leaves a burst alone if so many samples carry its energy, and they are this share of
its length. Shorter or sparser ones may look like impulses, so their blocks are not repaired."""

# Shaping

STRONG_SHARE = 0.25
"""A window may hold a strong burst if this share of the template's large samples are outliers,
beyond those that the quietest part of the block explains."""

LIFT = 4.0
"""Outliers in such a window are raised until a perfect burst has this many times the threshold's
power, which leaves room for a distorted one."""

CONTRAST = (0.1, 0.5)
"""A raised outlier that is weaker than its neighbours keeps that, down to this share of the power.
An envelope has no phase, and would be left with no shape at all."""

LEAST_POWER = 0.15
"""The least that g's output power counts as. Less is digital silence, or noise under one step,
whose rounding is anything but Gaussian."""

# Channels

MAIN_BAND = 0.8
"""Bursts lie side by side if the bands that hold this share of their power do not overlap."""

WHOLE_BAND = 0.98
"""Without ``--bandwidth`` a channel keeps this share of a template's power, and loses under 0.1 dB.
A wider one lets in more of its neighbours."""

CLEAR_OF_MIRROR = 0.1
"""A real template is on a carrier if this share of its width lies between it and 0 Hz, and between
it and half the rate. The channel filter then has room to stop its mirror image."""

DELAY_WILL_DO = 0.9
"""One that keeps this squared match at any phase, by a small delay, is sought as it is. A search of
the phase would cost about as much, and its timing would be less exact."""

# The working rate

WORKING_LENGTH = (256, 32)
"""The fewest working samples in a template, for one channel and for several. With fewer, a block
would delay the detections by many template lengths, and one channel would save little time."""

MIDWAY_LOSS = 0.25
"""The most of a peak's power that is lost midway between two working samples: two samples a symbol
will do. The screen allows for it, and the fit wins it back."""

PART_WIDTH = 0.5
"""The span of each channel into which a search is split, in main bands. A strong burst hides others
within its own channel."""

STRONG_BIN = 10.0
"""A bin this many times the spectrum's floor holds a signal. Noise gives one in 20,000."""

MOST_STRONG = (0.25, 0.02)
"""The bar rises until no more than the first share of the bins is strong, or it is the second
share of their mean. Else a band that a receiver has emptied would make all the noise a signal."""

WORTH_SPARING = 0.05
"""Such bins pass g by if they hold this much power beside the others. g hardly shrinks less."""

SPARING_ROUNDS = 5
"""The most times that they are estimated. Each round leaves less of the impulses in them."""

SPARING_PROGRESS = 0.7
"""A round that leaves more than this share of the last one's noise is the last. So is one that
leaves no impulses, and no more noise than the spectrum's floor over this share."""

# The screen

SCREEN = 0.7
"""The share of the threshold that makes a candidate. The rest allows for the tests that the screen
does not make."""

SHORT_SCREEN = 0.6
"""That share falls by this over √(large samples): one impulse takes more of a shorter burst."""

SCALLOP_DB = 1.5
"""The most that the screen loses between two frequencies, and again by narrowing the band. Its
threshold falls to match, so more would only make noise outrank weak bursts."""

CLOCK_LOSS_DB = 0.45
"""The most that a burst loses midway between two clock rates."""

RIDGE_LOSS_DB = 1.2
"""The most that it loses between a chirp's hypotheses, whose match falls along the ridge too."""

REPEAT_STEPS = 3
"""The steps in phase that are tried between a chirp's repeats, for each repeat. Midway between two
a burst loses 0.4 dB. With two it would be 0.9, and the piece would need more hypotheses."""

RIDGE_STEP = 0.35
"""Cycles over a template between the three frequencies that are tried around each that the repeats
allow. Midway between two a burst loses 0.4 dB, and the repeats seldom err by more than all span."""

RIDGE_PADDING = 2.5
"""The transform along a ridge is this many times as long as its input, and loses 0.6 dB at most."""

SWEPT_SHARE = 0.999
"""Of a compressed chirp's energy that is kept. Its faint sidelobes tell its place on the ridge."""

PROBE_SHARE = 0.5
"""The least of a template's energy that screens for it. With less, noise makes too many peaks."""

PROBE_CELLS = 16
"""A probe's peaks are told apart this many times more finely than candidates are, since repeated
chirps give one in every period."""

COARSE_STEP = 0.65
"""Cycles over a piece between the coarse frequencies of the screen by pieces. A burst loses
0.5 dB by it on average, and the screen's bar is lowered to match."""

LIKE_PIECE = 0.7
"""Pieces with this squared match are of one kind there. The same symbols, cut a fraction of a
sample later, reach it; the screen then moves each to where it fits best."""

PIECES_KEEP = 0.75
"""The least share of a peak that such a screen must keep, at the furthest clock rate."""

WORTH_KEEPING = 4.0
"""Each percent more of it is worth this many percent of the screen's time. What the pieces do not
keep acts as noise in the ranking of peaks."""

PIECES_BAND = 0.95
"""The share of the template without its lines that their band must hold. With blunter edges, an
on-off packet is taken for its preamble's sidelobe."""

GATE = 1.7
"""The pieces of a burst at the threshold are added up unless the noise in their powers is this many
standard deviations under its mean. That loses under 0.02 dB."""

CONTENDER = 0.5
"""A place is passed over if its pieces' power rises over the local mean by under this share of
what it does at another place near it. This spares most of a payload. With more, one of two equal
bursts that overlap is sometimes lost."""

TRUSTED_CLUTTER = 0.9
"""The share of the clutter that such a screen believes, as a window's own length shows it."""

IN_DOUBT = 0.5
"""Beside the best clock rate, those are judged whose heights fall short by less than this many
bars. The pieces fit each rate only roughly, so noise may have put them in the wrong order."""

BURST_POWER = 12.0
"""An output of the correlator this many times its block's mean is no part of the background."""

TRUSTED_COLOUR = 0.6
"""The share of the colour above 1 that the screen believes. The rest may be payload."""

SURE_MATCH = 0.1
"""A squared match that makes a candidate however coloured the background: a continuous signal is
its own background."""

QUIET_WINDOW = 0.6
"""A window with under this share of its block's power is screened against its own."""

RUNNER_UP = 0.3
"""Beside a hit, a peak on another frequency is judged if it has this share of the hit's height. A
weaker one in the same band could not pass the test against clutter."""

# The fit

GLANCE = 512
"""The levels of a long window are taken from at least this many of its large samples. A geometric
mean of so many is good to a tenth, and only says where the limiter or the weights begin."""

FIT_STEPS = 4
"""Its rounds. The last only weighs the samples and updates the gain."""

FIT_CUTOFF = (45.0, 12.0)
"""An error of this many times the errors' geometric mean power has half its weight."""

FIT_PROGRESS = 20.0
"""The first round forgives errors as large as the burst, and each later one this much less."""

SIGNIFICANT = 9.0
"""Squared standard errors beyond which a mean, or a frequency that nobody asked for, is fitted."""

CLEAN_MATCH = 0.5
"""A window with this squared match before the whitener is clean enough to be taken as it is."""

AS_CLEAN = 1e-3
"""Unless the whitener improves that by this much. One that changes nothing does so by rounding."""

HEADROOM = 1.6
"""A sample this many times the burst's peak magnitude, beyond what noise adds, is an impulse."""

# The rule

LINE = 6.0
"""A sinusoid in the template is a line if it holds more energy than chance gives the strongest
one, by that of this many degrees of freedom."""

PIECE = 1.5
"""The length of the pieces in which a residual is measured, in correlation lengths. Shorter pieces
miss part of a payload's variance, and longer ones leave fewer degrees of freedom."""

CELLS = 8
"""Long pieces slide by a cell of several samples, and have this many cells or up to twice as many.
That changes their length by a sixteenth at most, and costs a hundredth of their freedom."""

ENOUGH_DOF = 16.0
"""With fewer degrees of freedom a residual is too uncertain to rule a candidate out early, or to
mark it as a look-alike. With half as many, a template is a single pulse."""

LEAST_RESIDUAL = 0.01
"""The least that a residual's variance counts as, so that rounding errors match no template."""

SHORTEST_SIDE = 32
"""The samples looked at on each side of a shorter window."""

SIDE_FLOOR = 0.05
"""Added to each power of a side, so that its geometric mean is not ruled by a few near zero."""

SIDE_ERROR = 1.1
"""The ratio by which a side's variance, being a geometric mean, may read low however long it is."""

STEADY_LINES = (6.0, 4.0)
"""The template's lines make a side loud when their |T|² there is this many times its variance."""

IMPULSE = 100.0
"""The power of a typical impulse, by which a side or a residual may exceed the background."""

CONFIDENCE = 2.5
"""Standard deviations by which a measured power must differ from another to count as different."""

STRONG_DISCOUNT = 0.7
"""The share of the Gaussian evidence that the strong-burst test counts. Weak bursts are K-FDA's to
find, and a second full test of them would add false alarms."""

EDGE = 7.0
"""The most evidence gained by lying at the start of a transmission, as one window in 1,000 does."""

REDUNDANT = 1.5
"""Evidence that the test against clutter gives up when it stands alone, so that it adds few false
alarms to those of the test against noise."""

# Competition

RESOLVED = 2.0
"""Two frequencies are one unless they part by this many cycles over a template's length."""

IMAGE = 0.01
"""The mirror image from a receiver's imbalance of I and Q has under this share of the power."""

LOOK_ALIKE = 0.7
"""A look-alike has under this share of its rival's explained power and squared match."""

OUTCLASSED = 0.4
"""And under this share of its evidence. Two weak bursts differ less."""

ACCOUNTED = (0.03, 0.15)
"""Its residual holds at least the first share of the rival's power, even at the packet's very end;
and the second if it has risen by no more than the noise may have drifted."""

IN_FAINT_PAYLOAD = 1.4
"""Where a better burst's payload may hide in the noise, a hit needs this many times the threshold,
or to pass the test against clutter. That costs at most 1.5 dB, and only behind a weak packet."""

PARTS = 16
"""Its match must also be spread evenly over this many parts of the template: about one to a chirp
of LoRa, whose payload matches a few of them."""

ECHO = 1e-3
"""A filter's tail, just after a burst, has under this share of its power."""

LOOK_AHEAD = 4
"""Template lengths by which a preamble may come before its sync word. It delays each detection."""

# Templates in pieces

SAME_PIECE = 0.95
"""Pieces with this squared match share one correlation in the screen, which loses 0.2 dB by it."""

EMPTY_PIECE = 0.15
"""A piece with under this share of a full one's energy would add more noise than signal."""

PART = 2.0
"""The length of the parts in which a piece's residual is measured, in units of PIECE. They do not
slide, and so must be longer to miss as little of a payload's variance."""

FORGIVEN = 0.5
"""The share of CONFIDENCE by which a window may be louder than the background and still be judged
by that. A block that holds a step in gain has no one background."""

# Without carrier phase

PHASE_FREE_SHARE = 0.1
"""Of the false alarms. The coherent search keeps the rest, and so loses 0.02 dB."""

PHASE_FREE_DOF = 12.0
"""A template with fewer degrees of freedom after the front is matched by too many payloads."""

BORNE_OUT = 0.7
"""The share of the threshold that a phase-free hit must reach by its match alone. After a gain step
or in dense impulses, the front's noise is too far from steady and Gaussian to judge by."""

PRODUCT_TURN = 1.05
"""Radians that FSK's phase turns over the product's lag. A quarter turn would give the most signal,
but leave no mean by which to tell the bits from their inverse."""

FRONT_STEP = 0.7
"""The front's outputs lie this many main lobes of the keying apart: three to five a symbol."""

FRONT_BAND = 0.9
"""The share of the template's power that the front's filter keeps, at the furthest carrier."""

PEER = 8.0
"""A neighbour with under a sample's power by more than this ratio is not its peer."""

PEERS = 0.75
"""A sample is an impulse if it has fewer peers than this share of the neighbours on one side. The
edge of a pulse has all of those."""
