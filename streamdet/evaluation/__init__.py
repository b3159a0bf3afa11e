"""Experiments, baselines and plots."""
