"""The detector in float64 NumPy, with no shortcut: the specification that the kernel is held to.

Read ``scan.py`` first, then ``front.py`` and ``decision.py``. docs/detector.md has the equations.
"""
