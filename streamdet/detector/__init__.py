"""The streaming K-FDA detector."""
