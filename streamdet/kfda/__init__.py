"""Offline design: noise models, kernel moments, the Fisher solve and the model file."""
