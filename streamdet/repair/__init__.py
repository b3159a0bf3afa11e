"""Replaces each impulse in a stream by the best linear unbiased estimate from its neighbours."""
