"""BLUE projection and the ways to find its subspace."""
