"""Running blocks: the pump, flowgraph files and supervision."""
