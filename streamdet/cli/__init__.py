"""Arguments and terminal display."""
