"""ZeroMQ links, and the gr-zeromq frames and PMT messages that they carry."""
