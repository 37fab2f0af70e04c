"""Every threshold that a verdict rests on, with its reason.

The data have unit norm here, so errors and sizes are relative. Numbers that only steer the search,
and can cost time but never change what counts as evidence, stay beside the code that they steer.
"""

# Rounding

# An error this small is what float64 leaves of an exact fit: a thousand roundings of one entry.
EXACT = 3e-13
# How many roundings an entry of the model takes to compute.
ROUNDINGS = 8
# A fall in the objective below this is nothing, even at an exact fit: well under EXACT squared.
NO_FALL = 1e-27
# One error is no worse than another within this fraction, which covers a change of coordinates.
SAME_ERROR = 1e-10
# A term that would die is kept this small by ALS, so that later sweeps can find a use for it.
DORMANT = 1e-12
# Newton counts a term as dead below this, which is clear of DORMANT.
DEAD = 10 * DORMANT

# Newton's proof of a minimum

# The undamped step must be under this fraction of each term. Towards infinity it is about 1 / size.
SHORT_STEP = 1e-6
# The Hessian must exceed the gradient by this factor, so that it is still positive at the minimum.
MARGIN_OVER_GRADIENT = 100
# Less curvature than this, relative to the diagonal, cannot be told from rounding error.
LEAST_MARGIN = 1e-12
# Where the data say almost nothing of an entry, its diagonal counts as this share of the largest.
LEAST_DIAGONAL = 1e-12
# The same under a loss that can level off. There a row that has run off has no curvature to speak
# of and a gradient that rounds to zero, which would pass for a minimum on the row's own scale.
LEAST_DIAGONAL_IF_LEVELLING = 1e-2
# Conjugate gradients cannot shrink a residual along an eigenvector that is not positive. A random
# residual has about 1 / √parameters of its length along each, which is far more than this.
PROOF_RESIDUAL = 1e-7
# A term this near the bound, as a fraction of its columns' lengths, is at it.
AT_BOUND = 1e-9

# PARAFAC2

# A slice is clear of a kink if its model must change by more than this share to reach one, which
# is further than the step of a proof can go.
KINK = SHORT_STEP
# With missing entries, a slice's projection is solved when Newton's step would change its model by
# less than this share. That step is then taken, and squares it.
PROJECTED = 1e-8

# Smooth modes

# Over the levels that have data, each spline must reach this height, and differ by this share of
# its length from any mixture of the others. The square of that is still well above LEAST_MARGIN.
SPLINES_APART = 1e-5

# A flat minimum

# Damping this low shows that no curvature is negative, and still keeps rounding from wandering.
RESTING_DAMPING = 1e-11
# Steps that gain nothing at that damping before Newton gives up on a proof.
PATIENCE = 6
# The point is then stationary if its damping, and its slope where it is flat, are below these.
FLAT_DAMPING, FLAT_GRADIENT = 1e-8, 1e-13
# Without a proof, terms count as finite only below this size and above this independence. A pair
# on its way to infinity has an independence of about 1 / size², and passes both long before it
# could look stationary or exact.
MODEST_SIZE, LEAST_INDEPENDENCE = 100, 1e-5
# A flat minimum of a limit model counts if its coefficients are below this. Larger ones may be a
# limit model that is diverging in its turn.
MODERATE_LIMIT = 10

# Limits

# Roots that are this close at a proved minimum have met: ten times the proof's own SHORT_STEP.
ROOTS_MET = 1e-5
# Roots close in slowly on a limit that fits exactly, so without a proof these are tested as met.
ROOTS_NEAR = 1e-2
# The slope behind C must exceed its own error. That is this share of the residual, which a step of
# under SHORT_STEP and one more Newton step leave, plus the rounding of the model.
SLOPE_NOISE, SLOPE_ROUNDING = 1e-7, 1e-14
# At distance zero C is measured by parting the roots this far: small enough to be first order.
EXACT_SPREAD = 1e-5
# Where the objective is a difference of large sums, they are parted this many times its resolution.
SPREAD_OVER_RESOLUTION = 1e5
# Where the terms stay finite in some view, the error is of the first order in the roots themselves.
EXACT_GAP = 1e-3
# It counts if the other parameters leave this share of the change, and this many times EXACT.
UNABSORBED, CLEAR_OF_EXACT = 1e-4, 100
# A finite model agrees with a law if their excesses over the limit are within this factor, and the
# law stands if that is so at two sizes this far apart. A law is only a leading term, and the usual
# mistakes, such as a wrong power, are out by far more.
LAW_FACTOR, LAW_SPAN = 1.5, 2.5

# Growth where data are missing

# A level takes part in a term if it has this share of the term's observed norm. An eigenvector is
# known to about 1e-16, so the level's own part of it is then known to half the digits.
LIVE_LEVEL = 1e-7
# Rescaling a term's levels is free if it disturbs less than this share of the squares of the term's
# observed entries. An eigenvalue of a matrix with a unit diagonal rounds by a hundredth of that.
FREE_SCALING = 1e-13
# Entries have vanished below this share of the term's observed norm, which is rounding.
VANISHED = 1e-15
# Powers of t are ratios of small whole numbers, so those that are this close are the same.
SAME_POWER = 1e-3
# Entries with no slope are brought back to this share to measure their cost: small enough for the
# second order to rule, and large enough for its square to stand far above rounding.
OPENING = 1e-4

# Loadings that are free to change

# A direction that disturbs the observed entries by more than this, on FREE_SCALING's scale, is not
# a symmetry. Between the two, the number of symmetries is not known and nothing is concluded.
NOT_FREE = 1e-9

# Separation

# A direction leaves entries as they are if it moves them by less than this share of the most.
UNMOVED = 1e-12
# It moves an entry if it does so by this much, which is clear of a linear program's own 1e-7.
SEPARATION_MARGIN = 1e-6
# An entry has run off at this m, where e⁻ᵐ and any loss that levels off like it have underflowed.
RUN_OFF = 1e3
# The objective out there must be that of the other entries' minimum, to the rounding of its sums.
SAME_LIMIT = 1e-11
