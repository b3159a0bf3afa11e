"""Building, cutting and saving templates."""
