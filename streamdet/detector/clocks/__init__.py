"""What ``--clock-error`` adds to a search at each rate: a screen that they share, and a fit."""
