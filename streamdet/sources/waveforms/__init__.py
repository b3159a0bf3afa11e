"""Small files that are read whole: templates and matrices."""
