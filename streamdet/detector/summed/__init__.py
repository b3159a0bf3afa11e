"""``--coherence``: a template is cut into pieces, whose correlations are summed without phase.

Blocks are conditioned, whitened and shaped as for any template, and hits compete as any do. This
package has the two stages between: the screen, and the decision.
"""
