"""Where events and samples go: one module per kind."""
