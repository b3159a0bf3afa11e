"""The search without carrier phase, which FSK and on-off templates get beside the coherent one.

A front turns the stream into a slower one that no longer depends on the carrier, and the same
kernel searches that for what the front makes of the template.
"""
