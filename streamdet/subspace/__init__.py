"""BLUE: a vector stream's signal subspace, and the projection onto it that leaves least noise.

Vectors are the rows of an (n, d) array. A basis is (d, m), and a covariance is E[x xᴴ].
"""
