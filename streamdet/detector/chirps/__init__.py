"""The screen for chirps that may be off in frequency. ``plan/ridge.py`` explains the method."""
