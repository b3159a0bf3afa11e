"""One parser per kind of capture file; each returns a Layout and reads no samples."""
