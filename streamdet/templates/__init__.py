"""Reading, building and cutting templates."""
