"""What is worked out before the stream: waveforms, hypotheses, thresholds and the block grid."""
