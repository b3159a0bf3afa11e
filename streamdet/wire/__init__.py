"""gr-zeromq frames and PMT: bytes in, values out."""
