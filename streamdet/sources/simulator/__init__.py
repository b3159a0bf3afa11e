"""A seeded simulator: bursts in noise and interference, on one antenna or on an array."""

from streamdet.sources.simulator.render import Burst, Simulation, simulate
from streamdet.sources.simulator.scene import Scene, qpsk_template
from streamdet.sources.simulator.source import open_simulator

__all__ = ["Burst", "Scene", "Simulation", "open_simulator", "qpsk_template", "simulate"]
