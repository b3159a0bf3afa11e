"""BLUE: the signal subspace of a vector stream, and the projection onto it that least noise survives.

Vectors are the rows of an (n, d) array. A basis is (d, m), and a covariance is E[x xᴴ].
"""
